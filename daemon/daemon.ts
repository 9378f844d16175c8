/** Builds the daemon's parts, hands each what it needs, and starts and stops them in order. */
import { MeshError } from "./base/errors.js";
import { RESUME_FEATURE } from "./base/frames.js";
import type { Log } from "./base/log.js";
import { VERSION } from "./base/version.js";
import { serveAgents } from "./features/agents/server/index.js";
import { serveAudit } from "./features/audit/server/index.js";
import { serveDaemon } from "./features/daemon/server/index.js";
import { serveDoctor } from "./features/doctor/server/index.js";
import { stream as execStream } from "./features/exec/api.js";
import { serveBufferedExec } from "./features/exec/client/index.js";
import { serveExec } from "./features/exec/server/index.js";
import { serveFiles } from "./features/files/server/index.js";
import { serveForwards } from "./features/forwards/client/index.js";
import { servePorts } from "./features/forwards/server/index.js";
import { serveJobs } from "./features/jobs/server/index.js";
import { serveMachines } from "./features/machines/server/index.js";
import { serveRelay } from "./features/relay/server/index.js";
import { serveScreen } from "./features/screen/server/index.js";
import { serveSftp } from "./features/sftp/server/index.js";
import { serveConnection } from "./features/ssh-sessions/client/index.js";
import { serveSshSessions } from "./features/ssh-sessions/server/index.js";
import { serveStatus } from "./features/system/client/index.js";
import { Users } from "./features/system/client/users.js";
import { serveSystem } from "./features/system/server/index.js";
import { serveTerminalList } from "./features/terminals/client/index.js";
import { serveTerminals } from "./features/terminals/server/index.js";
import { serveTransfers } from "./features/transfers/client/index.js";
import { serveTransferEnds } from "./features/transfers/server/index.js";
import { serveUi } from "./features/ui/server/index.js";
import { authorize, ownerAccess } from "./fleet/authorize.js";
import { defaultName, parseName } from "./fleet/directory/names.js";
import { Fleet } from "./fleet/fleet.js";
import { Trust } from "./fleet/membership/trust.js";
import { servePairing } from "./fleet/pairing/index.js";
import { servePresence } from "./fleet/presence/index.js";
import { PeerRuns } from "./fleet/presence/peer-runs.js";
import type { KnownPeers, Network } from "./net/link.js";
import { QuicNetwork } from "./net/quic/network.js";
import { ResumableStreams } from "./net/resume/index.js";
import { OPERATIONS } from "./operations.js";
import { Gpus } from "./platform/gpus.js";
import { Launcher } from "./platform/launcher.js";
import { Paths } from "./platform/paths.js";
import type { Authorize } from "./rpc/caller.js";
import { featuresOf } from "./rpc/compatibility.js";
import { Gate } from "./rpc/gate.js";
import { LoopbackServer } from "./rpc/loopback/server.js";
import { connectionOver, MachineClient } from "./rpc/machine-client.js";
import { OperationRouter } from "./rpc/operation-router.js";
import { OutgoingAudit } from "./rpc/outgoing-audit.js";
import { Audit } from "./state/audit.js";
import { markFormat, prepareFolder, publishAddress } from "./state/folder.js";
import { Housekeeping } from "./state/housekeeping.js";
import { acquireLock, lockHolder } from "./state/lock.js";
import { openLog } from "./state/log.js";
import { loadSettings } from "./state/settings.js";
import { appFolder } from "./state/stable-path.js";

export interface DaemonOptions {
  home: string;
  /** For a first start. An existing machine keeps its own name. */
  name?: string;
  env?: NodeJS.ProcessEnv;
  /** QUIC by default. */
  createNetwork?: (known: KnownPeers) => Network;
}

export interface Daemon {
  log: Log;
  /** Resolves once it has stopped, for whatever reason. The process should then exit. */
  stopped: Promise<void>;
  stop: () => void;
}

export async function startDaemon({ home, name, env = process.env, createNetwork }: DaemonOptions): Promise<Daemon> {
  const firstName = name === undefined ? defaultName() : parseName(name);
  const settings = loadSettings(home, env);
  prepareFolder(home);
  const holder = acquireLock(home);
  const log = openLog(home);
  const trust = Trust.open(home, firstName, log);
  markFormat(home);
  const audit = new Audit(home, trust);
  const housekeeping = new Housekeeping(home, log);
  const launcher = new Launcher(log, env, () => trust.name);
  const paths = new Paths(home, launcher);
  const gpus = new Gpus(launcher.login);
  const ownRelease = { version: VERSION, features: [...featuresOf(OPERATIONS), RESUME_FEATURE] };
  const base = { home, settings, log, trust, self: trust, audit, housekeeping, launcher, paths, gpus };

  // Jobs come before the fleet, which reports those that a guest leaves running.
  const router = new OperationRouter();
  const jobs = serveJobs(router, base);
  const fleet = new Fleet({
    ...base,
    jobsOf: jobs.runningFor,
    features: ownRelease.features,
    createNetwork: createNetwork ?? ((known) => new QuicNetwork(known, { hasLanes: settings.lane })),
  });

  const { directory, network, grants } = fleet;
  const decide: Authorize = (request) => authorize({ trust, directory }, request);
  const gate = new Gate({ ...base, authorize: decide, grants });
  const streams = new ResumableStreams(new PeerRuns(trust, fleet.peers), gate.serveResumable.bind(gate));
  network.on("link", (link) => {
    gate.accept(link);
    streams.incoming.accept(link);
  });
  trust.prependListener("changed", () => gate.reauthorizeAll());
  const access = ownerAccess({ trust, directory });

  const ownConnection = { release: ownRelease, open: () => Promise.resolve(gate.openLocal()) };
  const users = new Users(directory);
  const machines = new MachineClient(
    (typed) => directory.resolve(typed),
    async (machine) => {
      const link = machine.id === trust.id ? undefined : await directory.linkTo(machine);
      const connection = link ? connectionOver(link, directory.releaseOf(machine), streams.outgoing) : ownConnection;
      await users.require(machine, link ?? ownConnection, connection);
      return connection;
    },
    new OutgoingAudit(trust, audit),
  );
  const loopback = new LoopbackServer({ ...base, operations: OPERATIONS, authorize: decide, machines });

  let requestStop = (): void => {};
  const stopRequested = new Promise<void>((resolve) => (requestStop = resolve));
  const parts = { ...base, ...fleet, access, machines, streams, loopback, jobsOf: jobs.runningFor };
  const relay = serveRelay(router, parts);
  const forwards = serveForwards(router, parts);
  const warnings = (): string[] =>
    [...directory.warnings(), trust.warning, fleet.book.warning, audit.warning, relay.warning, forwards.warning].filter(
      (text) => text !== undefined,
    );
  servePresence(router, parts);
  servePairing(router, parts);
  serveDaemon(router, { ...parts, operations: OPERATIONS, warnings, requestStop });
  serveMachines(router, { ...parts, warnings });
  serveDoctor(router, { ...parts, login: launcher.login, warnings });
  serveAudit(router, parts);
  serveSystem(router, { ...parts, jobs, screen: serveScreen(router, parts) });
  serveStatus(router, parts);
  serveBufferedExec(router, parts);
  serveConnection(router, parts);
  serveTerminalList(router, parts);
  serveFiles(router, parts);
  serveSftp(router, parts);
  serveTransferEnds(router, { ...parts, hasShell: ({ owner }) => access.mayCall(owner, execStream) });
  servePorts(router, parts);
  const terminals = serveTerminals(router, parts);
  const features = [
    serveExec(router, parts),
    serveSshSessions(router, { ...parts, transcripts: terminals.transcripts }),
    terminals,
    serveTransfers(router, parts),
    forwards,
    serveAgents(router, parts),
    serveUi(router, { loopback, operations: OPERATIONS }),
  ];
  router.mount(OPERATIONS, { gate, loopback });

  await gate.start();
  await loopback.listen(settings.apiPort);
  // The relay starts first, so that this machine's own endpoint finds it at the first try.
  await relay.start();
  await fleet.start();
  forwards.start();
  const address = { url: `http://127.0.0.1:${loopback.port}`, token: loopback.token, ...holder };
  // Without its folder, `mesh down` could no longer find this daemon.
  const published = publishAddress(home, address, requestStop);
  log.info({ version: VERSION, name: trust.name, id: trust.id, port: network.port, api: address.url }, "started");
  void gpus.probe();

  const stopped = stopRequested.then(async () => {
    published.stop();
    loopback.stop();
    const reason = new MeshError("daemon_stopping", `The mesh daemon on ${trust.name} was stopped.`);
    await gate.stop(reason);
    // A restart or an upgrade holds this lock, and the machine is then about to return.
    if (!lockHolder(appFolder(home))) await fleet.ephemerals.leave();
    await fleet.stop(reason);
    streams.stop();
    // For requests that arrived while the network was closing.
    void gate.stop(reason);
    await Promise.allSettled([relay, housekeeping, audit, ...features].map(async (part) => await part.stop()));
    launcher.reaper.stop();
    log.info("stopped");
  });
  return { log, stopped, stop: requestStop };
}
