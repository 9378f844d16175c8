/** Starts and stops the daemon's parts, in order. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "./base/errors.js";
import { VERSION } from "./base/version.js";
import { endingGroups } from "./features/exec/server/session.js";
import { defaultName, parseName } from "./fleet/directory/names.js";
import { Fleet } from "./fleet/fleet.js";
import { refusalOf } from "./fleet/membership/access.js";
import { Trust } from "./fleet/membership/trust.js";
import { mountMachineApi } from "./http/machine/routes.js";
import { LOCAL_OWNER } from "./rpc/caller.js";
import { Gate } from "./rpc/gate.js";
import { LocalServer } from "./rpc/loopback/server.js";
import { Services } from "./services/services.js";
import { Audit } from "./state/audit.js";
import { DAEMON_FILE, type DaemonAddress } from "./state/daemon-address.js";
import { markFormat, prepareFolder } from "./state/folder.js";
import { acquireLock, hasLostLock } from "./state/lock.js";
import { openLog, type Log } from "./state/log.js";
import { attempt } from "./state/notes.js";
import { replaceJson } from "./state/replace.js";
import { loadSettings } from "./state/settings.js";

export interface Daemon {
  log: Log;
  /** Resolves once it has stopped, for whatever reason. The process should then exit. */
  stopped: Promise<void>;
  stop: () => void;
}

/** Lets callers whose work is cut short hear why. */
const FAREWELL_MS = 100;
const LOCK_CHECK_MS = 2000;

/** `name` is for a first start; an existing machine keeps its own. */
export async function startDaemon(home: string, name: string | undefined, env = process.env): Promise<Daemon> {
  const firstName = name === undefined ? defaultName() : parseName(name);
  const settings = loadSettings(home, env);
  prepareFolder(home);
  const holder = acquireLock(home);
  const log = openLog(home);
  const trust = Trust.open(home, firstName, log);
  markFormat(home);

  let stop = (): void => {};
  const stopRequested = new Promise<void>((resolve) => (stop = resolve));
  const services = new Services(home, log, () => trust.name);
  const fleet = new Fleet(home, settings, trust, new Audit(home, trust), log, (owners) => services.jobsOf(owners));
  const gate = new Gate(fleet);
  mountMachineApi(gate, fleet, services);
  const enforce = (): void =>
    services.enforce((owner, need) => !refusalOf(trust, owner === LOCAL_OWNER ? trust.id : owner, need));
  trust.on("changed", enforce);
  enforce();
  services.gpus.on("probed", ({ status, cards }) => {
    const gpus = cards.map(({ index, model, memoryTotalMiB }) => ({ index, model, memoryTotalMiB }));
    if (status === "failed" || JSON.stringify(gpus) === JSON.stringify(fleet.greeter.gpus)) return;
    fleet.greeter.gpus = gpus;
    void fleet.peers.announce();
  });
  const server = new LocalServer(home, fleet, gate, services, stop);

  await gate.app.ready();
  await server.listen(settings.apiPort);
  services.apiPort = server.port;
  await fleet.start();
  const address: DaemonAddress = { url: `http://127.0.0.1:${server.port}`, token: server.token, ...holder };
  replaceJson(join(home, DAEMON_FILE), address, { durable: false });
  log.info({ version: VERSION, name: trust.name, id: trust.id, port: fleet.network.port, api: address.url }, "started");

  void services.gpus.probe();

  // Without its folder, `mesh down` could no longer find this daemon.
  const lockCheck = setInterval(() => hasLostLock(home) && stop(), LOCK_CHECK_MS);

  const stopped = stopRequested.then(async () => {
    clearInterval(lockCheck);
    if (!hasLostLock(home)) attempt(() => rmSync(join(home, DAEMON_FILE), { force: true }));
    server.app.server.close();
    const reason = new MeshError("daemon_stopping", `The mesh daemon on ${trust.name} was stopped.`);
    if (gate.cutAll(reason)) await sleep(FAREWELL_MS);
    await fleet.stop(reason);
    gate.cutAll(reason);
    fleet.audit.recordCounts();
    await Promise.allSettled([...endingGroups, services.agents.stop()]);
    log.info("stopped");
  });
  return { log, stopped, stop };
}
