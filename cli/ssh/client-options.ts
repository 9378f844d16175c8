/** The options that lead OpenSSH's client to the bridge. */
import { join } from "node:path";
import { MeshError } from "../../daemon/base/errors.js";
import { meshHome } from "../../daemon/client/client.js";
import { cliScript, stableProgram, type Program } from "../../daemon/control.js";
import {
  CIPHERS,
  DEFAULT_USER,
  HOST_KEY_ALGORITHM,
  HOST_KEY_ALIAS,
  KEX_ALGORITHMS,
  MACS,
} from "../../ssh-bridge/client-settings.js";

export const HOST_SUFFIX = ".mesh";
/** ssh puts the host name into ProxyCommand as it is. These could end the quotes around it, or act inside them. */
export const UNSAFE_IN_HOST = /['"$`]/;
const HOST_PATTERNS = `*${HOST_SUFFIX} "!*'*" !*$* !*\`* !*\\"*`;

/** Absolute throughout, since an editor has no useful PATH and passes on few variables. */
export interface Paths {
  node: string;
  script: string;
  knownHosts: string;
  home: string;
  /** The config that includes these options, when one does. */
  userConfig?: string;
}

/** What is saved in a file uses the stable path. */
export function currentPaths({ node, root }: Program = stableProgram(meshHome())): Paths {
  return {
    node,
    script: cliScript(root),
    knownHosts: join(root, "dist", "ssh-bridge", "known_hosts"),
    home: meshHome(),
  };
}

/**
 * An option's first value wins, so these also shut out a `Host *` that would break the connection or print a warning.
 * OpenSSH 8.0 knows them all. IgnoreUnknown cannot make room for newer ones, as it would replace the user's own.
 */
export function clientOptions(paths: Paths, platform: NodeJS.Platform): string[] {
  const { node, script, home, knownHosts, userConfig } = paths;
  const word = (text: string): string => commandWord(text, platform);
  const host = platform === "win32" ? '"%h"' : "'%h'";
  const flags = `--home ${word(home)}${userConfig ? ` --user-config ${word(userConfig)}` : ""}`;
  return [
    `ProxyCommand ${word(node)} ${word(script)} ssh-proxy ${host} ${flags}`,
    "ProxyUseFdpass no",
    "HostName %h",
    "CanonicalizeHostname no",
    `User ${DEFAULT_USER}`,
    `HostKeyAlias ${HOST_KEY_ALIAS}`,
    // The global file still holds when a tool passes a UserKnownHostsFile of its own.
    `GlobalKnownHostsFile "${portable(knownHosts, platform).replace(/["\\]/g, "\\$&")}"`,
    "UserKnownHostsFile /dev/null",
    "StrictHostKeyChecking yes",
    "UpdateHostKeys no",
    "CheckHostIP no",
    "VerifyHostKeyDNS no",
    "VisualHostKey no",
    `HostKeyAlgorithms ${HOST_KEY_ALGORITHM}`,
    `KexAlgorithms ${KEX_ALGORITHMS.join()}`,
    `Ciphers ${CIPHERS.join()}`,
    `MACs ${MACS.join()}`,
    "Compression no",
    "PKCS11Provider none",
    "ForwardX11 no",
    "Tunnel no",
  ];
}

/** A whole file for `ssh -F`. */
export function configText(paths: Paths, platform: NodeJS.Platform): string {
  const options = clientOptions(paths, platform).map((option) => `  ${option}\n`);
  return `Host ${HOST_PATTERNS}\n${options.join("")}`;
}

/**
 * One word of a ProxyCommand. ssh expands % in it, then hands it to the user's shell. On Windows it goes straight to
 * the program, or to sh under Git's ssh, and both read double quotes.
 */
export function commandWord(text: string, platform: NodeJS.Platform): string {
  const escaped = portable(text, platform).replaceAll("%", "%%");
  // fish reads a backslash inside single quotes, so that too goes outside them.
  return platform === "win32" ? `"${escaped}"` : `'${escaped.replace(/['\\]/g, "'\\$&'")}'`;
}

function portable(text: string, platform: NodeJS.Platform): string {
  if (/[\r\n]/.test(text)) {
    throw new MeshError("invalid_argument", `ssh's options cannot hold the line break in ${JSON.stringify(text)}.`, {
      suggestion: "Use a name without one.",
    });
  }
  return platform === "win32" ? text.replaceAll("\\", "/") : text;
}
