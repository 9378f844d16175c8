import { createCipheriv, createHash } from "node:crypto";
import fc from "fast-check";

/** A whole number from the environment. */
export function setting(name, fallback) {
  const text = process.env[name];
  if (text && !/^\d{1,9}$/.test(text)) throw new Error(`${name} must be a whole number, and is "${text}"`);
  return text ? Number(text) : fallback;
}

/** Fixed in `npm test`; the soak draws a new one. */
export const SEED = setting("MESH_SOAK_SEED", 1);

/** Bytes that follow from the seed and a name, and do not compress. */
export function bytesFor(name, length) {
  const key = createHash("sha256").update(`${SEED} ${name}`).digest();
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

/** Choices that follow from the seed and a name, whatever else runs meanwhile. */
export function dice(name) {
  let rolls = 0;
  const fraction = () => bytesFor(`${name} ${rolls++}`, 4).readUInt32BE() / 2 ** 32;
  const below = (limit) => Math.floor(fraction() * limit);
  return { fraction, below, pick: (items) => items[below(items.length)] };
}

/** Asserts that `check` neither throws nor returns false for any of many inputs. `share` thins out a slow one. */
export async function holds(t, title, arbitraries, check, { share = 1, examples = [] } = {}) {
  const numRuns = Math.ceil(setting("MESH_SOAK_INPUTS", 300) * share) + examples.length;
  const property = fc.asyncProperty(...arbitraries, async (...inputs) => check(...inputs));
  const result = await fc.check(property, { seed: SEED, numRuns, examples });
  const cause = result.errorInstance?.stack?.slice(0, 1000);
  const input = result.failed && fc.stringify(result.counterexample).slice(0, 1000);
  t.notOk(result.failed, title, result.failed ? { seed: SEED, input, cause } : {});
}
