import { firstThatWorks, hasAny, unavailable, type Camera, type Programs } from "./camera.js";
import { portalArguments } from "./portal.js";

const captures = (file: string): Record<string, string[]> => ({
  grim: ["-t", "png", file],
  spectacle: ["--background", "--nonotify", "--fullscreen", "--output", file],
  gjs: portalArguments(file),
  // For a GNOME before 49 that has no portal.
  "gnome-screenshot": ["--file", file],
});

/** Only grim can pick an output. With the others the whole desktop is one display. */
export function waylandCamera(programs: Programs): Camera {
  return {
    async check() {
      if (await hasAny(programs, Object.keys(captures("")))) return;
      const suggestion = "Install grim (Sway, Hyprland), spectacle (KDE) or gjs (GNOME) there.";
      throw unavailable("No capture program for Wayland is installed.", suggestion);
    },
    async displays() {
      const canPick = (await programs.has("grim")) && (await programs.has("wlr-randr"));
      const names = canPick ? enabledOutputs(await programs.run("wlr-randr", []).catch(() => "")) : [];
      if (names.length === 0) return [{ capture: (file) => firstThatWorks(programs, captures(file)) }];
      return names.map((name) => ({ capture: (file) => programs.run("grim", ["-t", "png", "-o", name, file]) }));
    },
  };
}

/** Wayland has no primary output, so the one at the origin stands for it. */
function enabledOutputs(listing: string): string[] {
  const isAtOrigin = (block: string): number => Number(/^\s+Position: 0,0$/m.test(block));
  return listing
    .split(/^(?=\S)/m)
    .filter((block) => /^\s+Enabled: yes$/m.test(block))
    .sort((a, b) => isAtOrigin(b) - isAtOrigin(a))
    .map((block) => block.split(/\s/, 1).join());
}
