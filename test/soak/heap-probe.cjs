// Loaded into a daemon under test. On SIGUSR2 it collects garbage and writes down the bytes that are still in use.
const { renameSync, writeFileSync } = require("node:fs");

process.on("SIGUSR2", async () => {
  // What a finaliser lets go of is freed only by a later collection.
  for (let i = 0; i < 3; i++) await new Promise((resolve) => setImmediate(resolve, globalThis.gc()));
  const { heapUsed, external } = process.memoryUsage();
  const path = `${process.env.HOME}/heap`;
  writeFileSync(`${path}.new`, String(heapUsed + external));
  renameSync(`${path}.new`, path);
});
