// The end of a one-shot on either engine: its value, its errors and its exit code.
"use strict";

const { defineGlobal, sendResult, textToRun } = require("./common.js");

const UNSETTLED_AWAIT_EXIT_CODE = 13;
const MAX_EXCERPT = 500;
const WAIT_FOR_KILL_MS = 50;

/** Returns the line that threw, as the user wrote it. The engine would show it rewritten.
 * @param {string} trace
 * @param {string} file
 * @param {string} source */
function excerpt(trace, file, source) {
  const [, frame, line, column] = /\n\s+at (?:.*\()?(?:async )?(?:file:\/\/)?(\/.*):(\d+):(\d+)/.exec(trace) ?? [];
  const written = frame === file && source.split("\n")[Number(line) - 1];
  if (!written || written.length > MAX_EXCERPT) return "";
  return `${file}:${line}\n${written}\n${"^".padStart(Number(column))}\n\n`;
}

/** Reports as soon as the event loop has ended, without the wait for the engine's teardown.
 * @param {OneShotEngine} engine
 * @param {string} file
 * @param {CallRequest} request */
function reportAtExit(engine, file, request) {
  const hook = { last: undefined };
  defineGlobal("__ctrbox", hook);
  process.on("exit", (code) => {
    sendResult(engine, hook.last);
    // The user's own listeners come after this one, and may print or change the code.
    if (process.listenerCount("exit") > 1) return;
    engine.send("done " + code);
    // The agent kills this process. Exiting would take the core from the reply.
    engine.sleep(WAIT_FOR_KILL_MS);
  });
  process.on("uncaughtException", (error) => {
    if (process.listenerCount("uncaughtException") > 1) return;
    const trace = engine.describeError(error);
    process.stderr.write(excerpt(trace, file, request.source) + trace + "\n");
    process.exit(1);
  });
}

/** @param {OneShotEngine} engine
 * @param {string} file
 * @param {CallRequest} request */
function runModule(engine, file, request) {
  let settled = false;
  process.on("beforeExit", () => {
    if (settled || process.listenerCount("beforeExit") > 1) return;
    process.stderr.write("Warning: Detected unsettled top-level await\n");
    process.exitCode ??= UNSETTLED_AWAIT_EXIT_CODE;
  });
  return engine.runAsModule(file, textToRun(file, request)).then(() => (settled = true), (error) => {
    settled = true;
    const problem = engine.mayNotParse(file, error) && engine.syntaxError(file, request.source);
    if (!problem) return process.emit("uncaughtException", error);
    process.stderr.write(problem + "\n");
    engine.send("compile-failed");
    return process.exit(1);
  });
}

module.exports = { reportAtExit, runModule };
