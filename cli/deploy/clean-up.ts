const pending: (() => unknown)[] = [];

async function interrupt(): Promise<void> {
  for (const cleanUp of pending.splice(0).reverse()) await cleanUp();
  process.kill(process.pid, "SIGINT");
}
const onInterrupt = (): void => void interrupt();

/** As try and finally, but Ctrl-C too runs `cleanUp`, which must bear being run twice. */
export async function withCleanUp<T>(work: () => Promise<T>, cleanUp: () => unknown): Promise<T> {
  if (pending.push(cleanUp) === 1) process.once("SIGINT", onInterrupt);
  try {
    return await work();
  } finally {
    await cleanUp();
    pending.pop();
    if (pending.length === 0) process.off("SIGINT", onInterrupt);
  }
}
