// Node.js as an engine for one-shots and sessions. Every use of its internals is in the files named node-*.js:
// nothing public runs text as a real ES module under a file's name, or reads a promise without handling it.
"use strict";

const Module = require("node:module");
const util = require("node:util");
const vm = require("node:vm");
const { WORKSPACE, encodeEvent, sleep, withoutOurFrames, writeAll } = require("./common.js");

/** @param {string} name
 * @returns {any} */
const internal = (name) => require("internal/" + name);

const loader = () => internal("modules/esm/loader").getOrInitializeCascadedLoader();

/** Runs work that makes Node.js warn of something that is not the user's doing.
 * @template T
 * @param {() => T} work */
function quietly(work) {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return work();
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** @param {string} name */
const internalBinding = (name) => quietly(() => internal("test/binding")).internalBinding(name);

/** @param {string} event */
const send = (event) => writeAll(4, Buffer.from(encodeEvent(event)));

/** Node.js queues what a full pipe does not take, and loses it to process.exit or an endless loop. */
function makeOutputBlocking() {
  for (const stream of [process.stdout, process.stderr]) /** @type {any} */ (stream)._handle?.setBlocking?.(true);
}

/** Gives fetch a new dispatcher when the proxy variables have changed, unless the user chose one. */
function honourProxy() {
  const direct = globalThis.fetch;
  const setting = (/** @type {string} */ name) => process.env[name] || process.env[name.toUpperCase()] || "";
  let applied = "";
  globalThis.fetch = function fetch(input, options = undefined) {
    const wanted = ["http_proxy", "https_proxy", "no_proxy"].map(setting).join("");
    if (wanted !== applied) {
      const undici = internal("deps/undici/undici");
      const Dispatcher = undici.getGlobalDispatcher().constructor;
      if (Dispatcher.name === "Agent") undici.setGlobalDispatcher(new Dispatcher({ connect: require("./node-proxy.js").connector(setting) }));
      applied = wanted;
    }
    return direct(input, options);
  };
}

/** Makes a file the main module, and returns its CommonJS variables.
 * @param {string} file
 * @param {Pick<CallRequest, "args">} request */
function becomeMain(file, { args }) {
  const main = Object.assign(new Module("."), { filename: file, path: WORKSPACE, paths: [WORKSPACE + "/node_modules", "/node_modules"] });
  process.mainModule = main;
  process.argv = [process.execPath, file, ...(args ?? [])];
  return { exports: main.exports, require: Module.createRequire(file), module: main, __filename: file, __dirname: WORKSPACE };
}

/** @param {string} filename */
const scriptOptions = (filename) => ({
  filename,
  /** @type {(specifier: string, _: unknown, attributes: object) => any} */
  importModuleDynamically: (specifier, _, attributes) => loader().import(specifier, "file://" + filename, attributes),
});

/** @param {string} file
 * @param {string} text */
function compileCommonJS(file, text, lineOffset = 0) {
  return vm.compileFunction(text, ["exports", "require", "module", "__filename", "__dirname"], { ...scriptOptions(file), lineOffset });
}

/** Node.js 24 throws a syntax error at once, where Node.js 20 rejects.
 * @type {Engine["runAsModule"]} */
const runAsModule = async (file, text) => loader().eval(text, "file://" + file);

/** @type {Engine["syntaxError"]} */
function syntaxError(file, source) {
  const asModule = () => internal("modules/esm/utils").compileSourceTextModule(file, source);
  const asScript = () => compileCommonJS(file, source);
  let problem;
  // The reading that the source suggests comes last, and so gives the message.
  for (const compile of /\b(await|import|export)\b/.test(source) ? [asScript, asModule] : [asModule, asScript]) {
    try {
      compile();
      return undefined;
    } catch (error) {
      internal("util").decorateErrorStack(error);
      problem = /** @type {Error} */ (error).stack;
    }
  }
  return withoutOurFrames(String(problem));
}

/** Node.js throws the same error for a module that does not parse as for one that throws it.
 * @type {Engine["mayNotParse"]} */
const mayNotParse = (_, error) => error instanceof SyntaxError;

/** @type {Engine["peek"]} */
function peek(promise) {
  const { getPromiseDetails, constants } = internalBinding("util");
  const [state, value] = getPromiseDetails(promise);
  return { pending: state === constants.kPending, value: state === constants.kFulfilled ? value : undefined };
}

/** @type {Engine["describeError"]} */
function describeError(error) {
  return error instanceof Error ? withoutOurFrames(util.inspect(error)) : "Uncaught " + util.inspect(error);
}

/** @type {Engine["inspect"]} */
const inspect = (value) => withoutOurFrames(util.inspect(value));

module.exports = {
  becomeMain, compileCommonJS, describeError, honourProxy, inspect, internal, internalBinding, loader, makeOutputBlocking,
  mayNotParse, peek, runAsModule, scriptOptions, send, sleep, syntaxError,
};
