// A fleet too large for whole daemons. Each machine has the real roster, presence and gate, over the in-memory link. It
// has no other feature and stores no trust, and all start from one roster, whose signatures are checked once.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Identity } from "../../dist/certs/identity.js";
import { foundFleet, signRecord } from "../../dist/certs/records.js";
import { Roster } from "../../dist/certs/roster.js";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { authorize } from "../../dist/daemon/fleet/authorize.js";
import { Fleet } from "../../dist/daemon/fleet/fleet.js";
import { Trust } from "../../dist/daemon/fleet/membership/trust.js";
import * as presence from "../../dist/daemon/fleet/presence/api.js";
import { servePresence } from "../../dist/daemon/fleet/presence/index.js";
import { MemoryNetwork } from "../../dist/daemon/net/memory/network.js";
import { Gate } from "../../dist/daemon/rpc/gate.js";
import { scratch } from "./machine.js";

const nothing = () => {};
const log = { info: nothing, warn: nothing, error: console.error };
const audit = { record: nothing, recordPeer: nothing };
const settings = { relay: "off", mdns: false, port: 0 };

class SimulatedMachine {
  isUp = false;

  constructor(home, identity, roster) {
    const state = { self: identity.id, fleet: roster.fleet, records: [], codes: [], guests: [], hosts: [], access: {} };
    this.id = identity.id;
    this.trust = new Trust({ save: nothing }, log, identity, roster, state);
    this.home = home;
    mkdirSync(home);
  }

  async up() {
    const { home, trust } = this;
    trust.removeAllListeners();
    const [features, createNetwork] = [[presence.FEWER_LINKS], (known) => new MemoryNetwork(known)];
    const fleet = new Fleet({ home, settings, trust, audit, log, jobsOf: () => [], features, createNetwork });
    const decide = (request) => authorize({ trust, directory: fleet.directory }, request);
    const gate = new Gate({ home, trust, audit, log, grants: fleet.grants, authorize: decide });
    servePresence(gate, fleet);
    fleet.network.on("link", (link) => gate.accept(link));
    await gate.start();
    this.fleet = fleet;
    await fleet.start();
    this.isUp = true;
  }

  async down() {
    if (!this.isUp) return;
    this.isUp = false;
    await this.fleet.stop(new MeshError("daemon_stopping", "It was stopped."));
  }

  get links() {
    return this.fleet.peers.fleetSessions().map(({ link }) => link.peer);
  }

  knows({ id }) {
    return this.trust.roster.machines.has(id);
  }

  remove({ id }) {
    return this.fleet.sync.publish([this.trust.sign(id, { kind: "remove", keep: [] })]);
  }
}

/** The workers are in the order of their ring. Each machine starts out knowing the addresses of the members only. */
export async function simulateFleet(t, memberCount, workerCount) {
  const keys = Array.from({ length: memberCount + workerCount }, () => Identity.generate());
  const [founder, ...rest] = keys;
  const admissions = rest.map(({ id: subject }, index) => {
    const [seq, role] = [index + 1, index + 1 < memberCount ? "member" : "worker"];
    return signRecord(founder, { kind: "admit", fleet: founder.id, subject, seq, name: `m${seq}`, role }).signed;
  });
  const roster = Roster.of(founder.id, [foundFleet(founder, "m0").signed, ...admissions]);
  const root = scratch(t);
  const machines = keys.map((key, index) => new SimulatedMachine(join(root, String(index)), key, roster));
  t.teardown(() => Promise.all(machines.map((machine) => machine.down())));
  const members = machines.slice(0, memberCount);
  for (const machine of machines) {
    await machine.up();
    for (const { id, fleet } of members.filter((member) => member.isUp && member !== machine))
      machine.fleet.peers.hint(id, fleet.network.ownAddresses());
  }
  return { members, workers: machines.slice(memberCount).sort((a, b) => (a.id < b.id ? -1 : 1)) };
}
