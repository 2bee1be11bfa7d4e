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

const ENGINE_FRAME = /[ (](node:internal\/|node:vm|internal:|native|unknown|ctrbox:|:0\))/;

/** Takes the driver's frames, and the engine's that lead to them, out of a printed error.
 * @param {string} text */
function withoutOurFrames(text) {
  return text.replace(/\n\s+(?:at |\.\.\. \d+ lines matching cause).*/g, (line) => {
    if (!line.includes(__dirname) && !line.includes("matching cause") && !ENGINE_FRAME.test(line)) return line.replace("$hoisted", "");
    return line.endsWith(" {") ? " {" : "";
  });
}

module.exports = { WORKSPACE, defineGlobal, encodeEvent, sendResult, sleep, withoutOurFrames, writeAll };
