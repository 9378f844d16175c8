// Preloaded into a daemon, so that a test need not wait a minute for a rate or a deadline.
import Module from "node:module";

const compile = Module.prototype._compile;

// The daemon is a bundle, with a copy of the limits that no import reaches.
Module.prototype._compile = function (source, path, ...rest) {
  if (path.endsWith("daemon.cjs")) {
    const [pattern, replacement] = JSON.parse(process.env.TEST_PATCH);
    if (!new RegExp(pattern).test(source)) throw new Error(`${pattern} is not in ${path}`);
    source = source.replace(new RegExp(pattern), replacement);
  }
  return compile.call(this, source, path, ...rest);
};
