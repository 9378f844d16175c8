const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const pending: (() => unknown)[] = [];

async function interrupt(signal: NodeJS.Signals): Promise<void> {
  for (const cleanUp of pending.splice(0).reverse()) await cleanUp();
  // Windows cannot send SIGHUP.
  process.kill(process.pid, process.platform === "win32" ? "SIGINT" : signal);
}
const onSignal = (signal: NodeJS.Signals): void => void interrupt(signal);

/** As try and finally, but Ctrl-C, `kill` and a closed terminal also run `cleanUp`, which must bear being run twice. */
export async function withCleanUp<T>(work: () => Promise<T>, cleanUp: () => unknown): Promise<T> {
  if (pending.push(cleanUp) === 1) for (const signal of SIGNALS) process.once(signal, onSignal);
  try {
    return await work();
  } finally {
    await cleanUp();
    pending.pop();
    if (pending.length === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
  }
}
