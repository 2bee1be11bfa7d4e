// What one-shots and sessions need on both engines. Bun pays for each built-in module that it loads, so this loads none.
"use strict";

const WORKSPACE = "/workspace";

/** @type {OneShotEngine["sleep"]} */
function sleep(time) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, time);
}

/** Writes all of the data before it returns, also to a pipe that someone made non-blocking.
 * @param {number} fd
 * @param {Uint8Array} data */
function writeAll(fd, data) {
  for (let written = 0; written < data.length; ) {
    try {
      written += require("node:fs").writeSync(fd, data, written);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      sleep(1);
    }
  }
}

/** UTF-8 never uses these bytes. */
const [SEPARATOR, END] = [0xfe, 0xff];

/** @param {Uint8Array} chunk */
const endsRequest = (chunk) => chunk[chunk.length - 1] === END;

/** Reads what prepareScript in runtimes/javascript.go wrote: JSON, and then the texts.
 * @param {Uint8Array[]} chunks
 * @returns {CallRequest} */
function parseRequest(chunks) {
  const bytes = Buffer.concat(chunks);
  let end = -1;
  const next = () => bytes.toString("utf8", end + 1, (end = nextEnd(bytes, end + 1)));
  const request = Object.assign(JSON.parse(next()), { source: next() });
  if (request.script) Object.assign(request.script, { prefix: next(), body: next() });
  if (request.script?.cell) request.script.cell.imports = next();
  return request;
}

/** @type {(bytes: Buffer, from: number) => number} */
function nextEnd(bytes, from) {
  const separator = bytes.indexOf(SEPARATOR, from);
  return separator < 0 ? bytes.length - 1 : separator;
}

/** @param {string} event */
function encodeEvent(event) {
  return event.replaceAll("\0", "\\0") + "\0";
}

/** Makes a global that is not enumerable.
 * @param {string} name
 * @param {unknown} value */
function defineGlobal(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

/** Makes the global display. Its code is loaded only if it is used.
 * @param {Pick<Engine, "send">} engine */
function defineDisplay(engine) {
  defineGlobal("display", (/** @type {unknown[]} */ ...values) => values.forEach((value) => require("./display.js").display(engine, value)));
}

/** Many programs end with a timer, a server, a stream or an emitter, and none means to show it.
 * @param {any} value */
function isHandle(value) {
  if (typeof value !== "object" || value === null) return false;
  return typeof value.unref === "function" || (typeof value.on === "function" && typeof value.emit === "function");
}

/** Sends the last expression's value. For a promise, that is its fulfilled value.
 * @param {Pick<Engine, "send" | "inspect" | "peek">} engine
 * @param {unknown} value */
function sendResult(engine, value) {
  try {
    if (value instanceof Promise) value = engine.peek(value).value;
    if (value !== undefined && !isHandle(value)) engine.send("result " + engine.inspect(value));
  } catch {
    engine.send("note The last expression's value threw an error when it was inspected, so it is not shown.");
  }
}

/** The shifts of each call's file. A function can throw long after the call that declared it.
 * @type {Map<string, Shift[]>} */
const shiftsByFile = new Map();

/** Returns the text to run as a file, and records how its columns differ from the source's.
 * @param {string} file
 * @param {Pick<CallRequest, "source" | "script">} request
 * @param {string} opening the driver's own code, which goes first
 * @param {"" | "\n"} lineEnd puts all added code on a line of its own, for an engine that can number that line 0 */
function textToRun(file, { source, script }, opening = "", lineEnd = "") {
  const added = opening + (script?.prefix ?? "");
  shiftsByFile.set(file, [[1, 1, lineEnd ? 0 : added.length], ...(script?.shifts ?? [])]);
  return added + lineEnd + (script?.body ?? source);
}

/** Gives a frame the column that it has in the source.
 * @param {string} frame */
function withSourceColumn(frame) {
  return frame.replace(/(\/workspace\/[\w.-]+):(\d+):(\d+)/, (_, file, line, shifted) => {
    let column = Number(shifted);
    for (const [shiftLine, at, width] of shiftsByFile.get(file) ?? []) {
      if (shiftLine === Number(line) && column > at) column = Math.max(at, column - width);
    }
    return `${file}:${line}:${column}`;
  });
}

const ENGINE_FRAME = /[ (](node:internal\/|node:vm|internal:|native|unknown|ctrbox:|:0\))/;

/** Takes the driver's frames, and the engine's that lead to them, out of a printed error. The rest read as in the source.
 * @param {string} text */
function withoutOurFrames(text) {
  return text.replace(/\n\s+(?:at |\.\.\. \d+ lines matching cause).*/g, (line) => {
    if (!line.includes(__dirname) && !line.includes("matching cause") && !ENGINE_FRAME.test(line)) return withSourceColumn(line.replace("$hoisted", ""));
    return line.endsWith(" {") ? " {" : "";
  });
}

module.exports = {
  WORKSPACE, defineDisplay, defineGlobal, encodeEvent, endsRequest, parseRequest, sendResult, sleep, textToRun, withoutOurFrames, writeAll,
};
