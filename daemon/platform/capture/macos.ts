import { unavailable, type Camera, type Programs } from "./camera.js";

/** Without the permission screencapture may succeed and show only the wallpaper, so the system is asked first. */
const QUERY_SCRIPT = `
ObjC.import("AppKit");
ObjC.import("CoreGraphics");
ObjC.bindFunction("CGPreflightScreenCaptureAccess", ["bool", []]);
[$.CGPreflightScreenCaptureAccess(), $.NSScreen.screens.count].join(" ")`;

export function macCamera(programs: Programs): Camera {
  let query: Promise<string> | undefined;
  const count = async (): Promise<number> => {
    query ??= programs.run("/usr/bin/osascript", ["-l", "JavaScript", "-e", QUERY_SCRIPT]);
    const [isAllowed, screens] = (await query).trim().split(" ");
    if (!(Number(screens) > 0)) throw unavailable("There is no display: nobody is logged in at this Mac's desktop.");
    if (isAllowed === "true") return Number(screens);
    throw unavailable(
      "macOS has not given mesh the Screen Recording permission.",
      `In System Settings > Privacy & Security > Screen Recording there, allow ${process.execPath}, or the terminal that started mesh. Then restart mesh.`,
    );
  };
  return {
    check: count,
    displays: async () =>
      Array.from({ length: await count() }, (_, index) => ({
        capture: (file) => programs.run("/usr/sbin/screencapture", ["-x", "-t", "png", "-D", String(index + 1), file]),
      })),
  };
}
