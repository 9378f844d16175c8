/** One provider process, spoken to in ACP v1. Only here is the SDK loaded. */
import type {
  ClientConnection,
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionUpdate,
} from "@agentclientprotocol/sdk/unstable";
import { z } from "zod";
import { ignore } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { VERSION } from "../../../base/version.js";
import type { Usage } from "../api.js";
import type { ProviderProcess } from "./processes.js";
import { Initialized, Opened, Prompted, Steered, type Abilities } from "./replies.js";
import { Wire } from "./wire.js";

type Sdk = typeof import("@agentclientprotocol/sdk/unstable");

const AUTH_REQUIRED = -32000;

export interface Listener {
  onUpdate(update: SessionUpdate): void;
  onPermission(request: RequestPermissionRequest): RequestPermissionResponse;
}

export interface SessionRequest {
  cwd: string;
  /** The provider's own id of a session to go on from. */
  from: string | undefined;
  fork: boolean;
  model: string | null;
  meta: Record<string, unknown> | undefined;
}

/** The provider answered with an error, and is still there. */
export class Refusal extends MeshError {}

export class Connection {
  /** Resolves when the provider has crashed or misbehaved. Its owner must then call `end`. */
  readonly fault: Promise<MeshError>;
  readonly #wire: Wire;
  readonly #acp: ClientConnection;
  #sessionId = "";

  /** With no listener, it is for a handshake only. */
  static async to(name: string, start: () => Promise<ProviderProcess>, listener?: Listener): Promise<Connection> {
    const sdk = await import("@agentclientprotocol/sdk/unstable");
    return new Connection(sdk, name, await start(), listener);
  }

  private constructor(
    private readonly sdk: Sdk,
    private readonly name: string,
    private readonly child: ProviderProcess,
    listener: Listener | undefined,
  ) {
    let report: (fault: MeshError) => void = ignore;
    this.fault = new Promise((resolve) => (report = resolve));
    this.#wire = new Wire(child, (what) => {
      const fault = new MeshError("provider_failed", sentence(`${name} ${what}`));
      report(fault);
      this.#acp.close(fault);
    });
    this.#acp = sdk
      .client({ name: "mesh" })
      .onNotification("session/update", ({ params }) => {
        // What comes while a session opens is its history, which is already stored.
        if (!this.#wire.isOpening && params.sessionId === this.#sessionId) listener?.onUpdate(params.update);
      })
      .onRequest(
        "session/request_permission",
        ({ params }) => listener?.onPermission(params) ?? { outcome: { outcome: "cancelled" } },
      )
      .connect(this.#wire.stream);
    void this.#acp.closed.then(() => report(new MeshError("provider_failed", `The connection to ${name} broke.`)));
  }

  async initialize(): Promise<Abilities> {
    const { protocolVersion, ...abilities } = await this.#ask("initialize", Initialized, {
      protocolVersion: this.sdk.PROTOCOL_VERSION,
      // mesh lends it no files and no terminal.
      clientCapabilities: { fs: { readTextFile: false, writeTextFile: false }, terminal: false },
      clientInfo: { name: "mesh", version: VERSION },
    });
    if (protocolVersion === this.sdk.PROTOCOL_VERSION) return abilities;
    const message = `${this.name} speaks version ${protocolVersion} of the protocol, and mesh version 1.`;
    throw new MeshError("provider_unavailable", message);
  }

  async open(
    abilities: Abilities,
    { cwd, from, fork, model, meta }: SessionRequest,
  ): Promise<{ sessionId: string; model: string | null }> {
    const common = { cwd, mcpServers: [], _meta: meta };
    const method = from === undefined ? "session/new" : fork ? "session/fork" : abilities.resumeBy;
    if (method === undefined) {
      throw new MeshError("provider_unavailable", `${this.name} cannot resume a session.`, {
        suggestion: "Open a new helper.",
      });
    }
    const opened = await this.#ask(method, Opened, { ...common, sessionId: from });
    const sessionId = from === undefined || fork ? opened.sessionId : from;
    if (sessionId === undefined) throw new MeshError("provider_failed", `${this.name} gave the session no id.`);
    this.#sessionId = sessionId;
    if (model !== null && model !== opened.model) await this.#chooseModel(model, opened);
    this.#wire.isOpening = false;
    return { sessionId, model: model ?? opened.model };
  }

  /** Resolves when the turn ends. */
  prompt(text: string): Promise<{ stopReason: string; usage: Usage | null }> {
    return this.#ask("session/prompt", Prompted, { sessionId: this.#sessionId, prompt: [{ type: "text", text }] });
  }

  /** Returns whether the turn in progress took it. */
  async steer(text: string): Promise<boolean> {
    const { outcome } = await this.#ask("_session/steering", Steered, {
      sessionId: this.#sessionId,
      prompt: [{ type: "text", text }],
      _meta: { steering: { idleBehavior: "promptRequired" } },
    });
    // An older adapter starts a turn of its own, which nobody would follow or time.
    if (outcome === "startedNewTurn") this.cancel();
    return outcome === "injected";
  }

  cancel(): void {
    this.#acp.agent.notify("session/cancel", { sessionId: this.#sessionId }).catch(ignore);
  }

  /** Whatever is being asked fails with `reason`. Returns whether every process was seen to end. */
  end(reason?: MeshError): Promise<boolean> {
    this.#acp.close(reason);
    this.child.stdin.end();
    return this.child.end();
  }

  async #chooseModel(model: string, { modelOption, hasModels, choices }: Opened): Promise<void> {
    const sessionId = this.#sessionId;
    const refuse = (why: string): MeshError =>
      new MeshError("invalid_argument", why, {
        suggestion: choices.length > 0 ? `Choose from: ${choices.join(", ")}.` : "Leave the model out.",
      });
    if (modelOption === undefined && !hasModels) throw refuse(`${this.name} offers no choice of model.`);
    try {
      if (modelOption === undefined) await this.#ask("session/set_model", z.unknown(), { sessionId, modelId: model });
      else
        await this.#ask("session/set_config_option", z.unknown(), { sessionId, configId: modelOption, value: model });
    } catch (error) {
      throw error instanceof Refusal ? refuse(`The model ${model} was refused. ${error.message}`) : error;
    }
  }

  async #ask<Schema extends z.ZodType>(method: string, schema: Schema, params: object): Promise<z.output<Schema>> {
    const reply = await this.#acp.agent.request(method, params).catch((error: unknown) => {
      if (error instanceof MeshError) throw error;
      if (!(error instanceof this.sdk.RequestError))
        throw new MeshError("provider_failed", sentence(`${this.name} failed: ${messageOf(error)}`));
      const { details, message: cause = details } = (error.data ?? {}) as Record<string, unknown>;
      const said = [error.message, typeof cause === "string" ? cause : []].flat().join(": ");
      const signIn = `That machine's owner must sign in to ${this.name} there, with its own command.`;
      const suggestion = error.code === AUTH_REQUIRED ? signIn : undefined;
      throw new Refusal("provider_failed", sentence(`${this.name} answered: ${said}`), { suggestion });
    });
    const result = schema.safeParse(reply ?? {});
    if (result.success) return result.data;
    throw new MeshError("provider_failed", `${this.name} answered ${method} with junk.`);
  }
}

function sentence(text: string): string {
  return text.slice(0, 1000).replace(/[.\s]*$/, ".");
}
