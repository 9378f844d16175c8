/**
 * mesh's `User` comes first in the ssh config, so that a `Host *` meant for other hosts does not apply. That also hides
 * a `User` written for a machine of the mesh, which must not be ignored in silence, so it is read here.
 */
import { readFileSync } from "node:fs";

/** The first `User` in a `Host` block with a `.mesh` pattern that matches `host`. */
export function configuredUser(configFile: string, host: string): string | undefined {
  let applies = false;
  for (const line of readFileSync(configFile, "utf8").split("\n")) {
    const [keyword = "", ...values] = line.replace(/(^|\s)#.*/, "").match(/[^\s="]+/g) ?? [];
    if (/^(host|match)$/i.test(keyword)) applies = /^host$/i.test(keyword) && namesHost(values, host);
    else if (applies && /^user$/i.test(keyword)) return values.join(" ");
  }
  return undefined;
}

function namesHost(patterns: string[], host: string): boolean {
  const matches = (pattern: string): boolean => {
    const source = pattern
      .replace(/[^\w*?]/g, "\\$&")
      .replaceAll("*", ".*")
      .replaceAll("?", ".");
    return new RegExp(`^${source}$`).test(host);
  };
  const isExcluded = patterns.some((pattern) => pattern.startsWith("!") && matches(pattern.slice(1)));
  return !isExcluded && patterns.some((pattern) => pattern.endsWith(".mesh") && matches(pattern));
}
