// Preloaded into a daemon, so that it runs as it does where the optional package is not installed.
const { Module } = module.require("node:module");

const resolve = Module._resolveFilename;
Module._resolveFilename = function (name, ...rest) {
  return resolve.call(this, name === "koffi" ? "not-installed" : name, ...rest);
};
