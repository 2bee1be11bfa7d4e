// Tells whether the engine's thread pool has work, such as a hash, a compression or an addon's task. Neither engine says so, but the kernel does.
"use strict";

const { readdirSync, readFileSync } = require("node:fs");

const { setImmediate } = globalThis;

/** Returns text that changes whenever a thread of the pool has run, or nothing if one is running now.
 * @param {Engine["isPoolThread"]} isPoolThread */
function sample(isPoolThread) {
  let switches = "";
  for (const id of readdirSync("/proc/self/task")) {
    const status = Number(id) === process.pid ? "" : statusOf(id);
    if (!status || !isPoolThread(status.slice("Name:\t".length, status.indexOf("\n")))) continue;
    if (/^State:\t[RD]/m.test(status)) return undefined;
    switches += /^voluntary_ctxt_switches:.*/m.exec(status);
  }
  return switches;
}

/** @param {string} id */
function statusOf(id) {
  try {
    return readFileSync(`/proc/self/task/${id}/status`, "latin1");
  } catch {
    // The thread has ended.
    return "";
  }
}

/** Work can pass back and forth between the pool and the event loop, so the pool must sleep through a whole turn of the loop.
 * @param {Engine["isPoolThread"]} isPoolThread */
async function poolIsIdle(isPoolThread) {
  try {
    const before = sample(isPoolThread);
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    return before !== undefined && before === sample(isPoolThread);
  } catch {
    // The code has used up its file descriptors. That must not keep its call from ending.
    return true;
  }
}

module.exports = { poolIsIdle };
