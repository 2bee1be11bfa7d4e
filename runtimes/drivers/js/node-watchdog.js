// A worker thread that ends whatever the main thread runs, when that is too busy to handle a SIGINT.
// The breakOnSigint option of node:vm would cover only the code before a call's first await.
"use strict";

const { Session } = require("node:inspector");
const { parentPort, workerData: handled } = require("node:worker_threads");

/** Longer than a healthy event loop takes to handle a signal, and shorter than the agent takes to repeat it. */
const PATIENCE_MS = 60;

let seen = Atomics.load(handled, 0);
let terminating = false;

function terminateIfBusy() {
  const before = seen;
  seen = Atomics.load(handled, 0);
  if (seen !== before || terminating) return;
  terminating = true;
  const inspector = new Session();
  inspector.connectToMainThread();
  inspector.post("Runtime.terminateExecution", () => {
    inspector.disconnect();
    terminating = false;
  });
}

// A worker's process object takes no signals, but the handle below it does.
const signal = new (/** @type {any} */ (process).binding("signal_wrap").Signal)();
signal.onsignal = () => setTimeout(terminateIfBusy, PATIENCE_MS);
signal.start(require("node:os").constants.signals.SIGINT);
parentPort?.ref();
