#!/usr/bin/env node
// For monitors: exits 0 if this user's daemon answers and every machine named as an argument is online, else 1.
try {
  const { DaemonClient } = await import("../dist/daemon/client/client.js");
  const client = new DaemonClient();
  const signal = AbortSignal.timeout(5000);
  const { name, role } = await client.call("GET /v1/daemon", {}, { signal });
  if (role === "removed") throw new Error(`${name} was removed from its fleet.`);
  for (const machine of process.argv.slice(2)) {
    const { status } = await client.call("GET /v1/machines/:machine", { machine }, { signal });
    if (status !== "online") throw new Error(`${machine} is offline.`);
  }
  console.log(`ok: ${name} is up`);
} catch (error) {
  console.error(`unhealthy: ${error.message}`);
  process.exitCode = 1;
}
