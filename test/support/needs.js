import { spawnSync } from "node:child_process";

/** tap options for a test that needs these programs. With MESH_TEST_NO_SKIP it runs regardless, and so fails without them. */
export function needs(...programs) {
  if (process.platform === "win32") return needsUnix;
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  const missing = programs.filter((program) => spawnSync("sh", ["-c", `command -v ${program}`], { env }).status !== 0);
  return skipIf(missing.length > 0 && `needs ${missing.join(", ")}`);
}

export function needsRoot(...programs) {
  const isRoot = process.platform === "linux" && process.geteuid() === 0 && process.env.MESH_ISOLATED === "root";
  return isRoot ? needs(...programs) : skipIf("needs root on Linux, through npm test");
}

export const needsLinux = skipIf(process.platform !== "linux" && "needs Linux");

const needsUnix = skipIf(process.platform === "win32" && "needs a Unix system");

/** For a test that also relies on GNU's options, or on names that are not UTF-8. */
export function needsOnLinux(...programs) {
  return { ...needs(...programs), ...needsLinux };
}

export function skipIf(reason) {
  return reason && !process.env.MESH_TEST_NO_SKIP ? { skip: reason } : {};
}
