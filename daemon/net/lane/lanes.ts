/**
 * Makes lanes: TCP under mutual TLS, for one large stream each, agreed on inside that stream.
 *
 * Each side dials the other's listener, and both also dial each other at once from ports that they have exchanged,
 * which gets through two NATs that keep ports. They dial only the IP that QUIC is already talking to. On every socket
 * that connects, the stream's caller is the TLS client; it takes the first to finish, and says so with the token.
 */
import { randomBytes } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { connect, createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { z } from "zod";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { ignore, within } from "../../async.js";
import type { LaneBroker } from "./lane.js";

/** Each may hold two windows of data. */
export const MAX_LANES = 16;
const TOKEN_BYTES = 16;
const SETUP_MS = 3000;
/** After a failure, how long a link goes without trying again at the same address. */
const RETRY_MS = 30_000;
const MAX_UNCLAIMED = 64;

const Port = z.int().min(1).max(65535);
const Terms = z.object({ token: z.string().regex(/^[0-9a-f]{32}$/), port: Port.optional(), punchPort: Port });
type Terms = z.infer<typeof Terms>;

export class Lanes {
  /** Undefined when the TCP port is busy; lanes are then only dialled. */
  port: number | undefined;
  #identity: Identity | undefined;
  #server: Server | undefined;
  #count = 0;
  readonly #expected = new Map<string, (socket: Socket) => void>();
  readonly #unclaimed = new Set<Socket>();

  async listen(identity: Identity, port: number): Promise<void> {
    this.close();
    this.#identity = identity;
    const server = (this.#server = createServer({ noDelay: true }, (socket) => this.#sort(socket)));
    this.port = await once(server.listen(port), "listening").then(
      () => port,
      () => undefined,
    );
    server.on("error", ignore);
  }

  close(): void {
    this.#server?.close();
    this.#server = this.port = undefined;
  }

  /** `host` gives the peer's IP while the path to it is direct. */
  brokerFor(peer: MachineId, host: () => string | undefined): LaneBroker {
    let failure = { host: "", at: -Infinity };
    const attempt = async (make: (address: string) => Promise<Socket | undefined>): Promise<Socket | undefined> => {
      const address = host();
      if (
        !address ||
        this.#count >= MAX_LANES ||
        (address === failure.host && performance.now() - failure.at < RETRY_MS)
      )
        return undefined;
      this.#count++;
      const socket = await make(address).catch(() => void (failure = { host: address, at: performance.now() }));
      if (socket) socket.once("close", () => this.#count--);
      else this.#count--;
      return socket;
    };
    return {
      offer: (ask) =>
        attempt(async (address) => {
          const ours = await this.#terms(randomBytes(TOKEN_BYTES).toString("hex"));
          const answer = within(SETUP_MS, ask(ours)).then((theirs) => Terms.safeParse(theirs).data);
          return this.#meet("client", peer, address, ours, answer);
        }),
      answer: async (offer, reply) => {
        const theirs = Terms.safeParse(offer).data;
        let hasReplied = false;
        const socket = await attempt(async (address) => {
          if (!theirs || this.#expected.has(theirs.token)) return undefined;
          const ours = await this.#terms(theirs.token);
          hasReplied = true;
          reply(ours);
          return this.#meet("server", peer, address, ours, Promise.resolve(theirs));
        });
        if (!hasReplied) reply(null);
        return socket;
      },
    };
  }

  async #terms(token: string): Promise<Terms> {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const punchPort = (probe.address() as AddressInfo).port;
    probe.close();
    return { token, port: this.port, punchPort };
  }

  /** Undefined when the peer declines; throws when no socket gets through. */
  async #meet(
    role: "client" | "server",
    peer: MachineId,
    host: string,
    ours: Terms,
    answer: Promise<Terms | undefined>,
  ): Promise<Socket | undefined> {
    const token = Buffer.from(ours.token, "hex");
    const controller = new AbortController();
    const { signal } = controller;
    setMaxListeners(0, signal);
    const sockets = new Set<Socket>();
    const meeting = new Promise<Socket | null>((resolve) => {
      const shake = async (socket: Socket): Promise<void> => {
        if (sockets.add(socket).size > 8 || !this.#identity) return void socket.destroy();
        const tls = await (await import("./secure.js")).secure(socket, role, this.#identity, peer, signal);
        if (role === "server" && !(await readToken(tls, signal)).equals(token)) return void tls.destroy();
        signal.throwIfAborted();
        if (role === "client") tls.write(token);
        sockets.delete(socket);
        controller.abort();
        resolve(tls);
      };
      const dial = (port: number, localPort?: number): void => {
        const socket = connect({ host, port, localPort, noDelay: true }).on("error", ignore);
        sockets.add(socket);
        socket.once("connect", () => {
          if (localPort === undefined) socket.write(token);
          shake(socket).catch(ignore);
        });
      };
      this.#expected.set(ours.token, (socket) => void shake(socket).catch(ignore));
      void answer.then((theirs) => {
        if (signal.aborted) return;
        if (!theirs) return resolve(null);
        if (theirs.port) dial(theirs.port);
        dial(theirs.punchPort, ours.punchPort);
      });
    });
    const lane = await within(SETUP_MS, meeting);
    controller.abort();
    this.#expected.delete(ours.token);
    for (const socket of sockets) socket.destroy();
    if (lane === undefined) throw new Error("no lane got through");
    return lane ?? undefined;
  }

  /** A caller must open with a token that a stream has agreed on, so a stranger does not even get a handshake. */
  #sort(socket: Socket): void {
    const [oldest] = this.#unclaimed;
    if (oldest && this.#unclaimed.size >= MAX_UNCLAIMED && this.#unclaimed.delete(oldest)) oldest.destroy();
    this.#unclaimed.add(socket.on("error", ignore));
    void readToken(socket, AbortSignal.timeout(SETUP_MS))
      .then((token) => this.#expected.get(token.toString("hex")), ignore)
      .then((claim) => {
        this.#unclaimed.delete(socket);
        if (claim) claim(socket);
        else socket.destroy();
      });
  }
}

async function readToken(socket: Socket, signal: AbortSignal): Promise<Buffer> {
  for (;;) {
    const token = socket.read(TOKEN_BYTES) as Buffer | null;
    if (token) return token;
    await once(socket, "readable", { signal });
    if (socket.readableLength > 0 && socket.readableLength < TOKEN_BYTES)
      await new Promise((resolve) => setTimeout(resolve, 10));
  }
}
