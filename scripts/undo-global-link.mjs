// Makes `npm install -g git+URL` work. To prepare the clone, npm runs a second `npm install` in it, which inherits -g. That
// one replaces the folder being installed with a link to the clone, and the clone is deleted a moment later.
// package.json bundles one dependency for the same reason: npm then unpacks mesh first, and not beside its dependencies.
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

export function undoGlobalLink() {
  // npm sets the first only for that second install, so the link that `npm link` makes is left alone.
  const { _PACOTE_NO_PREPARE_: isPreparing, npm_config_global_prefix: prefix } = process.env;
  if (!isPreparing || !prefix) return;
  const folder = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules", "mesh");
  const isLink = lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || !existsSync(folder) || realpathSync(folder) !== realpathSync(".")) return;
  unlinkSync(folder);
  mkdirSync(folder);
}
