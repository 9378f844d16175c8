import { get as httpGet } from "node:http";

/** Why the relay at `url` does not answer; undefined when it does. */
export async function probeRelay(url: string, deadlineMs: number): Promise<string | undefined> {
  const get = url.startsWith("https:") ? (await import("node:https")).get : httpGet;
  return new Promise((resolve) => {
    const request = get(new URL("/ping", url), { agent: false, signal: AbortSignal.timeout(deadlineMs) });
    request.on("response", ({ statusCode }) => {
      resolve(statusCode === 200 ? undefined : `it answered /ping with status ${statusCode}`);
      request.destroy();
    });
    request.on("error", (error) => resolve(error.name === "AbortError" ? "it did not answer in time" : error.message));
  });
}
