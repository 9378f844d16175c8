/** Every decision on a path that an SFTP client names. Nothing else in this feature turns a name into a path. */
import { isUtf8 } from "node:buffer";
import type { BigIntStats } from "node:fs";
import { MeshError, systemError } from "../../../base/errors.js";
import { fromBytes, toBytes } from "../../../platform/byte-paths.js";
import { SET_ID_BITS } from "../../../platform/confinement.js";
import type { DiskUser } from "../../../platform/disk.js";
import type { Paths } from "../../../platform/paths.js";
import { fromWindows, isDriveList, toWindows } from "./windows-names.js";

const ENDS_IN_DOTS = /(^|\/)\.\.?\/*$/;
const IS_WINDOWS = process.platform === "win32";
/** Linux's own limit. */
const MAX_NAME_BYTES = 4096;

/**
 * - `target`: what the name leads to.
 * - `link`: the same, but a link at the end stays itself.
 * - `entry`: the name in its folder, to be made, removed or renamed.
 */
export type Purpose = "target" | "link" | "entry";

export interface Place {
  /** With its links resolved. A system call takes it through `Context`, which keeps a guest inside its folder. */
  path: string;
  exists: boolean;
  /** Undefined if it does not exist, and for a root. */
  stats: BigIntStats | undefined;
  /** The name ended in a slash. */
  mustBeFolder: boolean;
}

export class PathPolicy {
  constructor(
    private readonly paths: Paths,
    private readonly caller: DiskUser,
    private readonly user: string,
  ) {}

  /** A relative name starts at the home folder, or at a guest's own, and `~` is an ordinary character. */
  async resolve(name: Buffer, purpose: Purpose): Promise<Place> {
    const text = this.#decode(name);
    if (text === "") throw systemError("ENOENT", text);
    if (purpose === "entry" && ENDS_IN_DOTS.test(text)) throw systemError("EEXIST", text);
    const mustBeFolder = text.endsWith("/");
    const followLast = purpose === "target" || (purpose === "link" && mustBeFolder);
    const typed = (IS_WINDOWS ? toWindows(text) : text).replace(/^~/, "./~");
    const { path, trail, exists } = await this.paths.follow(typed, {
      followLast,
      keepsBytes: true,
      caller: this.caller,
    });
    const stats = exists ? trail.at(-1) : undefined;
    if (mustBeFolder && stats?.isDirectory() === false) throw systemError("ENOTDIR", path);
    return { path, exists, stats, mustBeFolder };
  }

  /** An entry that is about to lose its name. */
  async resolveToUnlink(name: Buffer): Promise<Place> {
    if (ENDS_IN_DOTS.test(this.#decode(name))) throw systemError("EINVAL", name.toString());
    const place = await this.resolve(name, "entry");
    if (place.stats && this.paths.leadsToStateFolder(place.stats)) {
      throw new MeshError("path_protected", `${place.path} holds mesh's state folder, so it must stay where it is.`);
    }
    return place;
  }

  /** Replaces `~` and `~USER` at the start. The only user is the one who runs mesh. */
  expandHome(name: Buffer): Buffer {
    const [prefix, user] = /^~([^/]*)/.exec(name.toString()) ?? [];
    if (prefix === undefined) return name;
    if (user && user !== this.user) throw systemError("ENOENT", prefix);
    return Buffer.concat([Buffer.from("."), name.subarray(Buffer.byteLength(prefix))]);
  }

  /** Whether it names the folder above the drives, which exists only in SFTP. */
  isDriveList(name: Buffer): boolean {
    return IS_WINDOWS && this.caller.folder === undefined && isDriveList(name.toString());
  }

  /** A path, or a link's text, as the client spells it. */
  spell(path: string): Buffer {
    return Buffer.from(IS_WINDOWS ? fromWindows(path) : toBytes(path));
  }

  /** The text of a new link. It may lead anywhere, since it is checked each time that it is followed. */
  linkText(target: Buffer): string | Buffer {
    const text = this.#decode(target);
    return IS_WINDOWS ? toWindows(text) : target;
  }

  /** A guest's program must not run with this user's rights for whoever else starts it. */
  allowedMode(mode: number | undefined): number | undefined {
    return mode === undefined || this.caller.folder === undefined ? mode : mode & ~SET_ID_BITS;
  }

  #decode(name: Buffer): string {
    if (name.length > MAX_NAME_BYTES) throw systemError("ENAMETOOLONG", `${name.toString("utf8", 0, 100)}…`);
    if (name.includes(0)) throw new MeshError("invalid_argument", "A file's name cannot hold a NUL character.");
    if (process.platform !== "linux" && !isUtf8(name)) {
      throw new MeshError(
        "invalid_argument",
        `${name.toString()} is not UTF-8, as every name on that machine must be.`,
        {
          suggestion: "Rename the file.",
        },
      );
    }
    return fromBytes(name);
  }
}
