// A worker thread that ends whatever the main thread runs, when that is too busy to handle a SIGINT.
// The breakOnSigint option of node:vm would cover only the code before a call's first await.
"use strict";

const { Session } = require("node:inspector");
const { parentPort, workerData: handledAt } = require("node:worker_threads");

/** Longer than a healthy event loop takes to handle a signal, and shorter than the agent takes to repeat it. */
const BUSY_AFTER_MS = 60;

let terminating = false;

/** @param {number} signalledAt */
function terminateIfBusy(signalledAt) {
  // The main thread may have been the first to see the signal.
  if (terminating || Atomics.load(handledAt, 0) > signalledAt - BUSY_AFTER_MS) return;
  terminating = true;
  const inspector = new Session();
  inspector.connectToMainThread();
  inspector.post("Runtime.evaluate", { expression: "__ctrboxLeaveScopes()" });
  inspector.post("Runtime.terminateExecution", () => {
    inspector.disconnect();
    terminating = false;
  });
}

// A worker's process object takes no signals, but the handle below it does.
const signal = new (require("./node-engine.js").internalBinding("signal_wrap").Signal)();
signal.onsignal = () => setTimeout(terminateIfBusy, BUSY_AFTER_MS, Date.now());
signal.start(require("node:os").constants.signals.SIGINT);
parentPort?.ref();
