// Bun as an engine for one-shots and sessions.
"use strict";

const { WORKSPACE, defineGlobal, encodeEvent, endsRequest, parseRequest, withoutOurFrames, writeAll } = require("./common.js");

const events = Bun.file(4);
/** Bun.write finishes at once only if the pipe has room. */
const SMALL_EVENT = 4096;

/** @param {string} event */
function send(event) {
  if (event.length < SMALL_EVENT) Bun.write(events, encodeEvent(event));
  else writeAll(4, Buffer.from(encodeEvent(event)));
}

/** @type {Engine["nextRequest"]} */
async function nextRequest() {
  const reader = Bun.file(3).stream().getReader();
  const chunks = [];
  for (let whole = false; !whole; ) {
    const { value, done } = await reader.read();
    if (done) process.exit(0);
    chunks.push(value);
    whole = endsRequest(value);
  }
  const request = parseRequest(chunks);
  // An open reader would keep the event loop from ending. To cancel one, Bun starts two threads, which a one-shot can spare.
  if (request.session) reader.cancel();
  else reader.releaseLock();
  return request;
}

/** A standard stream that writes at once, and is built at its first use.
 * @param {number} fd */
function blockingStream(fd) {
  /** @type {any} */
  let stream;
  const real = () => (stream ??= Object.assign(new (require("node:stream").Writable)({
    write(chunk, _, done) {
      writeAll(fd, chunk);
      done();
    },
  }), { fd, write, _isStdio: true }));
  /** @type {(chunk: any, ...rest: any[]) => boolean} */
  function write(chunk, ...rest) {
    if (rest.length > 0 || typeof chunk !== "string") Object.getPrototypeOf(real()).write.call(stream, chunk, ...rest);
    else writeAll(fd, Buffer.from(chunk));
    return true;
  }
  return new Proxy({}, {
    get: (_, key) => (key === "write" && !stream ? write : real()[key]),
    set: (_, key, value) => Reflect.set(real(), key, value),
    has: (_, key) => key in real(),
    getPrototypeOf: () => Object.getPrototypeOf(real()),
  });
}

/** Bun's own streams queue what a full pipe does not take, and lose it to process.exit or an endless loop. */
function makeOutputBlocking() {
  Object.assign(process, { stdout: blockingStream(1), stderr: blockingStream(2) });
}

/** @type {Map<string, string>} */
const texts = new Map();

/** Runs text as the module of a file that does not exist. Bun then maps its errors to the text's lines.
 * @type {(file: string, text: string) => Promise<any>} */
function runAsModule(file, text) {
  // Without an export, Bun would wrap text that mentions "module" in a function, and never call that.
  texts.set(file, text + "\nexport {}");
  register(file);
  return import(file);
}

/** Bun never frees a plugin, so the text is kept outside its closure.
 * @param {string} file */
function register(file) {
  const load = () => {
    const contents = texts.get(file);
    texts.delete(file);
    return { contents, loader: loaderFor(contents ?? "") };
  };
  Bun.plugin({ name: file, setup: (/** @type {any} */ build) => void build.module(file, load) });
}

/** Makes Bun's resolver read a folder again, which it does when a file is not found there.
 * @param {string} folder */
function reread(folder) {
  try {
    Bun.resolveSync(folder + "/.ctrbox-absent", "/");
  } catch {
    // Failing is the point.
  }
}

/** The resolver may have seen the workspace and the package layer before they were filled.
 * @param {boolean} withPackages */
function rereadFolders(withPackages) {
  if (withPackages) for (const folder of ["", "/ctrbox/packages", "/ctrbox/packages/node_modules", "/node_modules"]) reread(folder);
  reread(WORKSPACE);
}

/** @param {string} file
 * @param {Pick<CallRequest, "args">} request */
function becomeMain(file, { args }) {
  Bun.main = file;
  process.argv.splice(1, Infinity, file, ...(args ?? []));
  const main = { id: ".", filename: file, path: WORKSPACE, exports: {} };
  defineGlobal("module", main);
  defineGlobal("exports", main.exports);
}

/** @param {Script | undefined} script */
function declareImplicit(script) {
  for (const name of script?.implicit ?? []) if (!(name in globalThis)) defineGlobal(name, undefined);
}

/** @param {any} error
 * @returns {any[]} */
const buildMessages = (error) => (error instanceof AggregateError ? error.errors : [error]).filter((each) => each?.name === "BuildMessage");

/** @type {Engine["mayNotParse"]} */
const mayNotParse = (file, error) => buildMessages(error).some((message) => message.position?.file === file);

/** @param {string} text
 * @param {string} loader */
function parseFailure(text, loader) {
  try {
    new Bun.Transpiler({ loader, target: "bun" }).transformSync(text);
    return undefined;
  } catch (error) {
    return error;
  }
}

/** JSX and casts such as "<number>x" exclude each other. Text is JSX only if it parses further that way.
 * @param {string} text */
function loaderFor(text) {
  const plain = (text.includes("</") || text.includes("/>")) && parseFailure(text, "ts");
  if (!plain) return "ts";
  const offsetOf = (/** @type {unknown} */ failure) => (failure ? buildMessages(failure)[0]?.position?.offset : Infinity);
  return offsetOf(parseFailure(text, "tsx")) > offsetOf(plain) ? "tsx" : "ts";
}

/** @type {Engine["syntaxError"]} */
function syntaxError(file, source) {
  const loader = loaderFor(source);
  // The second reading is that of runAsModule.
  const failure = parseFailure(source, loader) ?? parseFailure(source + "\nexport {}", loader);
  return failure ? describeError(failure).replaceAll(`input.${loader}:`, file + ":") : undefined;
}

/** @type {Engine["describeError"]} */
function describeError(error) {
  const messages = buildMessages(error);
  if (messages.length > 0) return messages.map((message) => Bun.inspect(message)).join("\n");
  if (/** @type {any} */ (error)?.name === "ResolveMessage") return "error: " + /** @type {Error} */ (error).message;
  // Bun.inspect would quote the driver's source, where an error passed through it.
  const text = require("node:util").inspect(error);
  return error instanceof Error ? withoutOurFrames(text) : "Uncaught " + text;
}

/** @type {Engine["peek"]} */
function peek(promise) {
  const status = Bun.peek.status(promise);
  return { pending: status === "pending", value: status === "fulfilled" ? Bun.peek(promise) : undefined };
}

/** @type {Engine["inspect"]} */
const inspect = (value) => (value instanceof Error ? describeError(value) : Bun.inspect(value));

module.exports = {
  becomeMain, declareImplicit, describeError, inspect, loaderFor, makeOutputBlocking, mayNotParse, nextRequest,
  peek, reread, rereadFolders, runAsModule, send, sleep: Bun.sleepSync, syntaxError,
};
