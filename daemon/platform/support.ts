import { errnoOf, MeshError } from "../base/errors.js";

/** Where the QUIC engine has a prebuilt binary. */
const SUPPORTED: Partial<Record<NodeJS.Platform, string[]>> = {
  linux: ["x64", "arm64", "arm"],
  darwin: ["arm64"],
  win32: ["x64", "arm64"],
};

export function checkPlatform(platform: NodeJS.Platform, arch: string): void {
  if (SUPPORTED[platform]?.includes(arch)) return;
  const message = `mesh cannot run on ${platform} ${arch}, for which its QUIC engine has no build.`;
  throw new MeshError("unsupported_platform", message);
}

/** When the system refuses the engine's binary, its loader blames npm, and leaves the reason among the causes. */
export function explainLoadFailure(error: unknown, platform = process.platform): unknown {
  let cause = error;
  while (cause instanceof Error && errnoOf(cause) !== "ERR_DLOPEN_FAILED") cause = cause.cause;
  if (!(cause instanceof Error)) return error;
  const reason = cause.message.replace(/\s+/g, " ").trim();
  const suggestion =
    platform === "win32"
      ? `It needs VCRUNTIME140.dll. Install it with: winget install Microsoft.VCRedist.2015+.${process.arch}`
      : "Install mesh again. If that does not help, this system may be too old for the engine.";
  return new MeshError("unsupported_platform", `The QUIC engine did not load: ${reason}`, { suggestion });
}
