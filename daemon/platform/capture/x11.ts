import { MeshError, messageOf } from "../../base/errors.js";
import { firstThatWorks, hasAny, unavailable, type Area, type Camera, type Programs } from "./camera.js";

const captures = (file: string): Record<string, string[]> => ({
  maim: ["--format=png", file],
  // ImageMagick reads patterns in a file's name, so it is told not to.
  import: ["-silent", "-window", "root", "-define", "filename:literal=true", `png24:${file}`],
  scrot: ["--silent", file],
});

/** The programs capture all monitors as one picture, and xrandr says where each lies in it. */
export function x11Camera(programs: Programs): Camera {
  let monitors: Promise<Area[]> | undefined;
  function list(): Promise<Area[]> {
    monitors ??= listMonitors(programs);
    return monitors;
  }
  const capture = (file: string): Promise<string> => firstThatWorks(programs, captures(file));
  return {
    async check() {
      if (!(await hasAny(programs, Object.keys(captures("")))))
        throw unavailable("No capture program for X11 is installed.", "Install maim, imagemagick or scrot there.");
      await list();
    },
    async displays() {
      const areas = await list();
      return areas.length > 0 ? areas.map((crop) => ({ capture, crop })) : [{ capture }];
    },
  };
}

async function listMonitors(programs: Programs): Promise<Area[]> {
  if (!(await programs.has("xrandr"))) return [];
  const listing = await programs.run("xrandr", ["--current", "--listactivemonitors"]).catch((error: unknown) => {
    const hasTimedOut = MeshError.from(error).details?.cause === "timeout";
    // xrandr exits 1 for every failure, so only its own words tell these from a server without RandR, which can
    // still be captured whole.
    if (!hasTimedOut && !/open display|authoriz/i.test(messageOf(error))) return "";
    throw unavailable(
      `The display cannot be opened: ${messageOf(error)}`,
      "Log in at its desktop, and run mesh screen on in a terminal there.",
    );
  });
  return [...listing.matchAll(/^ *\d+: \+?(\*?)\S+ (\d+)\/\d+x(\d+)\/\d+\+(-?\d+)\+(-?\d+)/gm)]
    .sort((a, b) => Number(b[1] === "*") - Number(a[1] === "*"))
    .map(([, , width, height, x, y]) => ({ x: Number(x), y: Number(y), width: Number(width), height: Number(height) }));
}
