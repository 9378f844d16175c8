// A small internet made of network namespaces. Nothing in it has a route out.
//
//   hosts ── LAN bridge ── router ──┬── router ── LAN bridge ── hosts
//                                   └── public hosts, on 198.51.100.0/24 or 2001:db8::/32
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { setPriority } from "node:os";
import { join } from "node:path";
import { allConnected, Machine, scratch } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";
import { timed, until } from "../support/wait.js";

export const needsLab = needsRoot("ip", "nft", "conntrack");

const ROUTER_KINDS = {
  /** Keeps a flow's source port where it can. */
  home: {},
  /** A random port for every flow. */
  symmetric: { masquerade: "fully-random" },
  noudp: { rule: "meta l4proto udp drop" },
  offline: { rule: "drop" },
  /** Says nothing about the packets that it finds too big. */
  narrow: { rule: "meta l4proto udp meta length > 1280 drop; ip frag-off & 0x3fff != 0 drop" },
  /** The same, below the least that QUIC needs. */
  narrower: { rule: "meta l4proto udp meta length > 1100 drop" },
  lossy: { rule: "numgen random mod 100 < 5 drop" },
};

class Space {
  constructor(name) {
    this.name = name;
    this.prefix = ["ip", "netns", "exec", name];
    run(["ip", "netns", "add", name]);
    this.ip("link set lo up");
    // The detection of duplicate IPv6 addresses would hold each one back for a second.
    this.run("sysctl", "-qw", "net.ipv6.conf.default.accept_dad=0");
  }

  run(...words) {
    return run([...this.prefix, ...words]);
  }

  ip(...lines) {
    run(["ip", "-n", this.name, "-batch", "-"], lines.join("\n"));
  }

  nft(rules) {
    run([...this.prefix, "nft", "-f", "-"], `flush ruleset\n${rules}`);
  }
}

function run([program, ...args], input) {
  return execFileSync(program, args, {
    input,
    encoding: "utf8",
    stdio: "pipe",
    env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
  });
}

export class Lab {
  #id = `mesh${randomBytes(3).toString("hex")}`;
  #spaces = [];
  #count = 0;

  /** Links pass packets in batches unless `singlePackets`, and a rule on size would judge the whole batch. */
  constructor(t, { singlePackets = false } = {}) {
    this.t = t;
    // The lab has deadlines to meet, and shares the processor with other test files. Its children inherit this.
    setPriority(-10);
    this.singlePackets = singlePackets;
    t.teardown(() => this.#spaces.forEach(({ name }) => run(["ip", "netns", "del", name])));
    this.internet = this.#switch();
  }

  /** A LAN with no router. */
  lan() {
    return Object.assign(this.#switch(), { subnet: `192.168.${++this.#count}` });
  }

  /** A LAN behind a NAT. It never turns traffic round to its own public address: there is no hairpin. */
  router(kind) {
    const router = this.lan();
    router.port = this.#plug(router, this.internet);
    router.publicAddress = this.#publicAddress();
    router.ip(`addr add ${router.subnet}.1/24 dev br0`, `addr add ${router.publicAddress}/24 dev eth0`);
    router.run("sysctl", "-qw", "net.ipv4.ip_forward=1");
    router.gateway = `${router.subnet}.1`;
    router.become = (next) => {
      const { masquerade = "", rule = "" } = ROUTER_KINDS[next];
      // A punch that arrives early must leave no trace, or it takes the port that the host behind needs.
      router.nft(`table ip lab {
        chain source { type nat hook postrouting priority 100; oifname eth0 masquerade ${masquerade}; }
        chain own { type filter hook input priority 0; policy drop; }
        chain across { type filter hook forward priority 0; ${rule}
          ct status dnat accept
          iifname eth0 ct state new,invalid,untracked drop; }
      }`);
    };
    router.forward = (port, to) =>
      router.run(
        "nft",
        `add chain ip lab ports { type nat hook prerouting priority -100; }; add rule ip lab ports iifname eth0 tcp dport ${port} dnat to ${to}`,
      );
    router.become(kind);
    return router;
  }

  /** A machine on a LAN, or on the internet itself. Its daemon is not started. */
  machine(name, { on = this.internet, ipv6Only = false, env } = {}) {
    const space = this.#space();
    this.#plug(space, on);
    const machine = new Machine(this.t, name, {
      prefix: space.prefix,
      env: { MESH_RELAY: "fleet", MESH_PORT: undefined, ...env },
    });
    Object.assign(machine, { space, on });
    if (!ipv6Only) return this.#address(machine);
    const host = ++this.#count;
    space.ip(`addr add 2001:db8:${host}::2/64 dev eth0`, "route add ::/0 dev eth0");
    return machine;
  }

  /** Gives a machine a new address, and its router a new public one. */
  roam(machine) {
    const router = machine.on;
    // The old address goes first. Otherwise it could take, on the new router, the port that the new address needs.
    machine.space.ip("addr flush dev eth0 scope global");
    if (router.gateway) {
      router.ip("addr flush dev eth0", `addr add ${this.#publicAddress()}/24 dev eth0`);
      router.run("conntrack", "-F");
    }
    this.#address(machine);
  }

  /** Delays a router's line by `ms` each way. Through user space, as not every kernel has netem. */
  async delay(router, ms) {
    const { internet } = this;
    const [near, far, bridge] = ["near", "far", "slow"].map((name) => name + router.port);
    internet.ip(
      ...[near, far].map((tap) => `tuntap add ${tap} mode tap`),
      `link add ${bridge} up type bridge`,
      ...[router.port, near].map((port) => `link set ${port} master ${bridge} up`),
      `link set ${far} master br0 up`,
    );
    const socket = join(scratch(this.t), "switch");
    const start = (...words) => {
      const child = spawn(internet.prefix[0], [...internet.prefix.slice(1), ...words], {
        stdio: ["pipe", "ignore", "ignore"],
      });
      this.t.teardown(() => void child.kill("SIGKILL"));
    };
    start("vde_switch", "--hub", "--tap", near, "--sock", socket);
    await until("the switch", () => existsSync(join(socket, "ctl")));
    start("wirefilter", "-v", `${socket}:tap://${far}`, "-d", String(ms));
  }

  #space() {
    const space = new Space(`${this.#id}-${++this.#count}`);
    this.#spaces.push(space);
    return space;
  }

  #switch() {
    const space = this.#space();
    space.ip("link add br0 up type bridge mcast_snooping 0");
    return space;
  }

  #plug(space, into) {
    const port = `p${++this.#count}`;
    into.ip(`link add ${port} type veth peer name eth0 netns ${space.name}`, `link set ${port} master br0 up`);
    space.ip(`link set eth0 up ${this.singlePackets ? "gso_max_segs 1" : ""}`);
    return port;
  }

  #publicAddress() {
    return `198.51.100.${++this.#count}`;
  }

  #address(machine) {
    const { subnet, gateway } = machine.on;
    machine.address = subnet ? `${subnet}.${++this.#count}` : this.#publicAddress();
    const route = gateway ? [`route replace default via ${gateway}`] : subnet ? [] : ["route replace default dev eth0"];
    machine.space.ip(`addr add ${machine.address}/24 dev eth0`, ...route);
    return machine;
  }
}

/** A public machine that serves the relay of its fleet. */
export async function startHub(lab, name = "hub") {
  const hub = await lab.machine(name).up();
  hub.relayUrl = `http://${hub.address}:8782/`;
  await hub.ok("relay", "enable", "--url", hub.relayUrl);
  return hub;
}

/** A fleet of `hub`, and `a` and `b` behind routers of these kinds. */
export async function startSites(t, kindA, kindB, options) {
  const lab = new Lab(t, { singlePackets: kindA === "narrow" });
  const [a, b] = [
    lab.machine("a", { on: lab.router(kindA), ...options }),
    lab.machine("b", { on: lab.router(kindB), ...options }),
  ];
  const [hub] = await Promise.all([startHub(lab), a.up(), b.up()]);
  await hub.admit(a);
  await hub.admit(b);
  return { lab, hub, a, b, connected: () => allConnected([hub, a, b]) };
}

/** Waits until a command from `from` to `to` succeeds. The time is printed for a reader, and not judged. */
export async function expectRecovery(t, from, to) {
  const works = async () => (await from.mesh("exec", to.name, "true")).code === 0;
  const [ms] = await timed(() => until("a command to work", works, 60_000));
  t.pass(`${from.name} drives ${to.name} again, after ${Math.round(ms)} ms`);
}
