/** The SSH connection protocol (RFC 4254): channels and global requests, each served by the handler of its name. */
import { MeshError } from "../daemon/base/errors.js";
import { Channel, MAX_DATA_BYTES, WINDOW_BYTES, type Remote } from "./channel.js";
import { describeFailure } from "./failure.js";
import { Message, OpenFailure } from "./messages.js";
import type { Transport } from "./transport.js";
import { ProtocolError, string, uint32, type Reader } from "./wire.js";

export const MAX_CHANNELS = 1024;

/** Calls `accept`, or throws: the client is then refused, with the error's words. */
export type ChannelHandler = (fields: Reader, accept: (options?: ChannelOptions) => Channel) => void | Promise<void>;
/** Returns the fields of its reply, or throws to refuse. The protocol has no room for a reason. */
export type RequestHandler = (fields: Reader) => Buffer[] | Promise<Buffer[]>;

interface ChannelOptions {
  /** False keeps the channel open when both directions have ended. */
  autoClose?: boolean;
}

interface Opening {
  resolve(channel: Channel): void;
  reject(error: Error): void;
}

export class Connection {
  readonly #channelHandlers = new Map<string, ChannelHandler>();
  readonly #requestHandlers = new Map<string, RequestHandler>();
  readonly #channels = new Map<number, Channel>();
  /** Channels that the client has been asked to open. */
  readonly #openings = new Map<number, Opening>();
  /** Channels that the client has asked for, and whose handlers have not yet answered. */
  #undecided = 0;
  #nextId = 0;
  /** Global requests are served in turn, since only their order matches them with their replies. */
  #requests = Promise.resolve();

  constructor(private readonly transport: Transport) {
    transport.onMessage = (type, message) => this.#receive(type, message);
    transport.on("drain", () => this.#flush());
  }

  serveChannel(type: string, handler: ChannelHandler): void {
    this.#channelHandlers.set(type, handler);
  }

  serveRequest(name: string, handler: RequestHandler): void {
    this.#requestHandlers.set(name, handler);
  }

  /** Ends the connection, and shows the user why. */
  end(reason: MeshError): void {
    this.transport.end(reason);
  }

  /** Opens a channel to the client. Rejects when the client refuses. */
  async openChannel(type: string, ...fields: Buffer[]): Promise<Channel> {
    this.#requireRoom();
    const id = this.#nextId++;
    this.transport.send(Message.channelOpen, string(type), ...localEnd(id), ...fields);
    return new Promise((resolve, reject) => this.#openings.set(id, { resolve, reject }));
  }

  #receive(type: number, message: Reader): boolean {
    if (type === Message.globalRequest) this.#receiveRequest(message);
    else if (type === Message.channelOpen) void this.#receiveOpen(message.text(), readRemote(message), message);
    else if (type === Message.channelOpenConfirmation || type === Message.channelOpenFailure) {
      this.#receiveAnswer(type, message);
    } else if (type >= Message.channelWindowAdjust && type <= Message.channelFailure) {
      const id = message.uint32();
      const channel = this.#channels.get(id);
      if (!channel) throw new ProtocolError(`Channel ${id} is not open.`);
      if (type === Message.channelClose) this.#channels.delete(id);
      channel.receive(type, message);
    } else return type === Message.userauthRequest;
    return true;
  }

  #receiveRequest(message: Reader): void {
    const handler = this.#requestHandlers.get(message.text());
    const wantsReply = message.boolean();
    this.#requests = this.#requests.then(async () => {
      let reply: Buffer[] | undefined;
      try {
        reply = await handler?.(message);
      } catch (error) {
        if (error instanceof ProtocolError) this.transport.end(error);
      }
      if (wantsReply) this.transport.send(reply ? Message.requestSuccess : Message.requestFailure, ...(reply ?? []));
    });
  }

  async #receiveOpen(type: string, remote: Remote, fields: Reader): Promise<void> {
    const refuse = (reason: number, why: string): void =>
      this.transport.send(Message.channelOpenFailure, uint32(remote.id), uint32(reason), string(why), string(""));
    const handler = this.#channelHandlers.get(type);
    if (!handler) return refuse(OpenFailure.unknownType, "mesh does not offer this kind of channel.");

    let channel: Channel | undefined;
    const accept = (options?: ChannelOptions): Channel => {
      const id = this.#nextId++;
      this.#undecided--;
      this.transport.send(Message.channelOpenConfirmation, uint32(remote.id), ...localEnd(id));
      return (channel = this.#add(id, remote, options));
    };
    try {
      this.#undecided++;
      this.#requireRoom(0);
      await handler(fields, accept);
    } catch (error) {
      if (error instanceof ProtocolError) return this.transport.end(error);
      if (channel) channel.destroy();
      else {
        this.#undecided--;
        refuse(reasonFor(MeshError.from(error)), describeFailure(error));
      }
    }
  }

  #receiveAnswer(type: number, message: Reader): void {
    const id = message.uint32();
    const opening = this.#openings.get(id);
    if (!opening) throw new ProtocolError(`Channel ${id} was not being opened.`);
    this.#openings.delete(id);
    if (type === Message.channelOpenConfirmation) opening.resolve(this.#add(id, readRemote(message)));
    else opening.reject(new MeshError("port_refused", "The SSH client refused the channel."));
  }

  #add(id: number, remote: Remote, { autoClose = true }: ChannelOptions = {}): Channel {
    const channel = new Channel(this.transport, remote, autoClose);
    this.#channels.set(id, channel);
    return channel;
  }

  #requireRoom(more = 1): void {
    if (this.#channels.size + this.#openings.size + this.#undecided + more <= MAX_CHANNELS) return;
    throw new MeshError("cap_reached", `An SSH connection can have ${MAX_CHANNELS} channels at once.`);
  }

  /** The channel that fills the transport goes last the next time, so that it cannot starve the others. */
  #flush(): void {
    for (const [id, channel] of this.#channels) {
      channel.flush();
      if (!this.transport.isCongested) continue;
      this.#channels.delete(id);
      this.#channels.set(id, channel);
      return;
    }
  }
}

function localEnd(id: number): Buffer[] {
  return [uint32(id), uint32(WINDOW_BYTES), uint32(MAX_DATA_BYTES)];
}

function readRemote(message: Reader): Remote {
  const remote = { id: message.uint32(), window: message.uint32(), maxDataBytes: message.uint32() };
  if (remote.maxDataBytes === 0) throw new ProtocolError("A channel allows no data in a packet.");
  return remote;
}

function reasonFor({ status }: MeshError): number {
  if (status === 403) return OpenFailure.prohibited;
  return status === 429 ? OpenFailure.resourceShortage : OpenFailure.connectFailed;
}
