/** Linux's Landlock, for a program that walks a guest's folder by itself. See landlock(7). */
import { closeSync, openSync } from "node:fs";
import { O_PATH, type SystemPath } from "./confinement.js";
import { openCLibrary } from "./ffi.js";

// These are the same on every processor.
const CALL = { createRuleset: 444, addRule: 445, restrictSelf: 446 };
const ACCESS = { readFile: 1n << 2n, readFolder: 1n << 3n };
const RULE_PATH_BENEATH = 1;
const PR_SET_NO_NEW_PRIVS = 38;

/** From now on this thread, and what it starts, can read only `folder` and `program`. It cannot be undone. */
export function restrictReading(folder: SystemPath, program: string): void {
  const { library, errno } = openCLibrary();
  const bind = (name: string, result: string, parameters: string[]) => {
    const call = library.func(name, result, parameters);
    return (...values: (number | Buffer)[]): number => {
      const returned = Number(call(...values));
      if (returned < 0) throw new Error(`a Landlock call failed with error ${errno()}`);
      return returned;
    };
  };
  const create = bind("syscall", "long", ["long", "void *", "long", "long"]);
  const addRule = bind("syscall", "long", ["long", "long", "long", "void *", "long"]);
  const restrict = bind("syscall", "long", ["long", "long", "long"]);
  const prctl = bind("prctl", "int", ["int", "long", "long", "long", "long"]);

  const both = ACCESS.readFile | ACCESS.readFolder;
  const handled = Buffer.alloc(8);
  handled.writeBigUInt64LE(both);
  const ruleset = create(CALL.createRuleset, handled, handled.length, 0);
  const allow = (path: SystemPath, access: bigint): void => {
    const fd = openSync(path, O_PATH);
    try {
      const rule = Buffer.alloc(12);
      rule.writeInt32LE(fd, rule.writeBigUInt64LE(access));
      addRule(CALL.addRule, ruleset, RULE_PATH_BENEATH, rule, 0);
    } finally {
      closeSync(fd);
    }
  };
  try {
    allow(folder, both);
    allow(program, ACCESS.readFile);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    restrict(CALL.restrictSelf, ruleset, 0);
  } finally {
    closeSync(ruleset);
  }
}
