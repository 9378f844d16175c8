// Preloaded into a daemon, so that a test need not wait a minute for a rate or a deadline.
import Module from "node:module";

const LIMITS = /\bAGENT_LIMITS\s*=\s*\{[^}]*/;
const compile = Module.prototype._compile;

// The daemon is a bundle, with a copy of the limits that no import reaches.
Module.prototype._compile = function (source, path, ...rest) {
  if (path.endsWith("daemon.cjs")) {
    if (!LIMITS.test(source)) throw new Error(`AGENT_LIMITS is not in ${path}`);
    source = source.replace(LIMITS, `$&,...${process.env.TEST_AGENT_LIMITS}`);
  }
  return compile.call(this, source, path, ...rest);
};
