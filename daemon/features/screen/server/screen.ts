import { once } from "node:events";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { MeshError, messageOf } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import { plural } from "../../../base/text.js";
import { unavailable, type Camera } from "../../../platform/capture/camera.js";
import { chooseCamera } from "../../../platform/capture/choose.js";
import { systemPrograms } from "../../../platform/capture/programs.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Caller } from "../../../rpc/caller.js";
import { Desktop, type Screenshot, type TakeScreenshot } from "../api.js";
import type { Picture, PictureRequest } from "./picture.js";
import { Sharing } from "./sharing.js";

const CHECK_DEADLINE_MS = 1500;

export class Screen {
  readonly sharing: Sharing;
  readonly #captures = new KeyedMutex();

  constructor(
    private readonly home: string,
    private readonly launcher: Launcher,
  ) {
    this.sharing = new Sharing(home);
  }

  /** Why a screenshot would not work now, with what to do about it; undefined when it would. */
  async problem(): Promise<string | undefined> {
    try {
      await (await this.#camera(CHECK_DEADLINE_MS)).check();
      return undefined;
    } catch (error) {
      const { message, suggestion } = MeshError.from(error);
      return `${message} ${suggestion}`;
    }
  }

  /** One at a time, since each holds a whole desktop in memory. */
  take(request: TakeScreenshot, caller: Caller): Promise<Screenshot> {
    return this.#captures.run("screen", () => this.#take(request, caller));
  }

  async #take({ display = 1, full = false }: TakeScreenshot, caller: Caller): Promise<Screenshot> {
    caller.signal.throwIfAborted();
    caller.note({ display });
    const camera = await this.#camera(undefined, caller.signal);
    await camera.check();
    const displays = await camera.displays();
    const chosen = displays[display - 1];
    if (!chosen) {
      const message = `There is no display ${display}: that machine has ${plural(displays.length, "display")}.`;
      throw new MeshError("invalid_argument", message, { suggestion: "Leave it out for the primary, which is 1." });
    }
    const folder = join(this.home, "capture");
    const clear = (): Promise<void> => rm(folder, { recursive: true, force: true });
    try {
      // A crash may have left a picture.
      await clear();
      await mkdir(folder, { mode: 0o700 });
      const file = join(folder, "screen.png");
      await chosen.capture(file);
      const takenAt = new Date().toISOString();
      const { png, ...size } = await renderPicture({ file, crop: chosen.crop, full });
      // The owner may have turned it off meanwhile.
      this.sharing.require();
      const facts = { display, displays: displays.length, ...size, takenAt };
      return { ...facts, caption: caption(facts), png };
    } finally {
      await clear();
    }
  }

  async #camera(deadlineMs?: number, signal?: AbortSignal): Promise<Camera> {
    const { desktop = daemonDesktop() } = this.sharing.require();
    const env = {
      ...(await this.launcher.login.forTools()),
      DISPLAY: undefined,
      WAYLAND_DISPLAY: undefined,
      ...desktop,
    };
    return chooseCamera(process.platform, env, systemPrograms(env, deadlineMs, signal));
  }
}

function daemonDesktop(): Desktop {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => Object.hasOwn(Desktop.shape, name)));
}

/** In a thread, because decoding a large desktop would stall every terminal. */
async function renderPicture(workerData: PictureRequest): Promise<Picture> {
  try {
    const [picture] = (await once(new Worker(new URL("picture.js", import.meta.url), { workerData }), "message")) as [
      Picture,
    ];
    return picture;
  } catch (error) {
    throw unavailable(`The capture program gave no usable picture: ${messageOf(error)}.`);
  }
}

function caption(shot: Omit<Screenshot, "caption" | "png">): string {
  const { display, displays, displayWidth, displayHeight, width, height, takenAt } = shot;
  const scaling = width === displayWidth && height === displayHeight ? "" : `, scaled down to ${width}x${height}`;
  const which = `Display ${display} of ${displays}${display === 1 ? " (primary)" : ""}`;
  return `${which}, ${displayWidth}x${displayHeight}${scaling}, taken ${takenAt.slice(0, 19)}Z.`;
}
