import { MeshError } from "../base/errors.js";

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
