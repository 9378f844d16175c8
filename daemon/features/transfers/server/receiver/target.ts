import { dirname } from "node:path";
import { MeshError } from "../../../../base/errors.js";
import { attempt } from "../../../../state/notes.js";
import type { Message } from "../../messages.js";
import { meansFolder } from "../../names.js";
import { raw, shown, toBytes } from "../../protocol.js";
import { existsSync, isTopFolder, lstatSync } from "../disk.js";
import type { Partials, Place } from "./partials.js";
import type { StateGuard } from "../state-guard.js";

/** The destination's real path, with a link at its end kept and followed. `followed` is absent for a broken one. */
export interface Resolved {
  own: string;
  followed?: string;
}

/**
 * The destination that the caller named. Once the sender has made a link or a folder, the name could resolve
 * differently, so what it resolved to at the first attempt is stored (pinned), and every retry uses that.
 */
export class Target {
  /** The path that is reported to the caller. */
  written: string;
  /** A folder is being copied to this name, not into it. */
  isNewTree: boolean;
  readonly #place: Place;
  readonly #transfer: string;
  readonly #source: string;
  #isPinned = false;

  constructor(
    private readonly request: Message<"receiveRequest">,
    callerId: string,
    resolved: Resolved,
    guard: StateGuard,
    private readonly partials: Partials,
  ) {
    this.#transfer = `${callerId} ${request.transferId} ${request.path}`;
    this.#source = request.names.join();
    const mustBeFolder = request.isFolder || request.names.length > 1;
    this.isNewTree =
      !mustBeFolder && !request.sync && partials.isUnfinishedTree(resolved.own, this.#source, request.transferId);
    this.#place = partials.pinned(this.#transfer) ?? placeOf(resolved, this.isNewTree);
    const { path, isFolder, target } = this.#place;
    if (!isFolder && (mustBeFolder || !(isTopFolder(raw(path)) || existsSync(raw(dirname(path))))))
      throw noFolder(mustBeFolder ? path : dirname(path));
    guard.requireOutside(path);
    if (target) guard.requireOutside(target);
    this.written = path;
  }

  get path(): string {
    return this.#place.path;
  }

  get isFolder(): boolean {
    return this.#place.isFolder;
  }

  /** The path for a source that takes the destination's name. As with cp and mv, only a copied file goes through a link. */
  pathFor(kind: "file" | "folder" | "link"): string {
    const { path, target } = this.#place;
    if (kind !== "folder" && meansFolder(this.request.path)) throw noFolder(path);
    if (kind !== "file" || this.request.durable || target === undefined) return path;
    if (target !== null) return target;
    throw new MeshError("file_not_found", `${shown(path)} is a link that leads nowhere, and was not written through.`, {
      suggestion: "Remove the link, or name the file that it should lead to.",
    });
  }

  /** Throws when a retry would not be safe. */
  #pin(): void {
    if (!this.#isPinned) this.partials.pin(this.#transfer, this.#place);
    this.#isPinned = true;
  }

  /** Call before a source that is a link is made. One that takes the destination's name is refused without a pin. */
  beginLink(): void {
    if (this.isFolder) attempt(() => this.#pin());
    else this.#pin();
  }

  /** Call before a source that is a folder is entered. */
  beginTree(): void {
    attempt(() => this.#pin());
    this.isNewTree = !this.isFolder && (lstatSync(raw(this.path), { throwIfNoEntry: false })?.isDirectory() ?? true);
    if (this.isNewTree) this.partials.noteTree(shown(this.path), this.#source);
  }

  /** Call when everything has arrived. */
  markFinished(): void {
    if (this.isNewTree) this.partials.noteTree(shown(this.path), this.#source, this.request.transferId);
  }

  /** A pin expires like any note, and a sender can make an attempt last as long as it likes. */
  renewPin(): void {
    if (this.#isPinned) attempt(() => this.partials.pin(this.#transfer, this.#place));
  }
}

function placeOf({ own, followed }: Resolved, isResumedTree: boolean): Place {
  const path = toBytes(own);
  const target = followed === undefined ? null : toBytes(followed);
  const stat = target === null ? undefined : lstatSync(raw(target), { throwIfNoEntry: false });
  if (target !== null && stat?.isDirectory() && !isResumedTree) return { path: target, isFolder: true };
  return target === path ? { path, isFolder: false } : { path, isFolder: false, target: stat ? target : null };
}

function noFolder(path: string): MeshError {
  return new MeshError("file_not_found", `The folder ${shown(path)} does not exist.`, {
    suggestion: "Make that folder first, or give another.",
  });
}
