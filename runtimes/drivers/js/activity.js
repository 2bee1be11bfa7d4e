// Decides when a session's call is over, and cancels its timers.
//
// Intervals and listening servers are unref'd, so an empty event loop means that the call is over.
// Anything else that keeps the loop alive, such as an open connection, may be work or may be meant to last.
// The call then ends once its timers, requests, tests and work in the thread pool are done, and a grace period has passed.
"use strict";

const { poolIsIdle } = require("./threads.js");

const POLL_MS = 5;
const GRACE_MS = 250;
/** The grace period after a call that left the loop alive. */
const SHORT_GRACE_MS = 20;

const { setInterval: repeat } = globalThis;

/** Calls a function with each result of a method.
 * @param {any} owner
 * @param {string} name
 * @param {(result: any) => void} observe */
function observeResults(owner, name, observe) {
  owner[name] = new Proxy(owner[name], {
    apply(method, receiver, args) {
      const result = Reflect.apply(method, receiver, args);
      observe(result);
      return result;
    },
  });
}

class Activity {
  #engine;
  /** The running call's work.
   * @type {{timers: Set<any>, intervals: Set<any>, requests: Set<object>, poll: NodeJS.Timeout, onIdle?: () => void, last?: unknown} | undefined} */
  #call;
  #inInterval = false;
  #loopHeld = false;
  #busyAt = 0;
  #watchingPool = false;
  /** Says that an interrupted call left the thread pool busy. That work may never end, so no call waits for it. */
  #poolAbandoned = false;

  /** @param {Engine} engine */
  constructor(engine) {
    this.#engine = engine;
    this.#watchTimers();
    this.#watchRequests();
    process.on("beforeExit", () => {
      const call = this.#call;
      // Bun reports rejected promises only if its loop takes another turn.
      if (call) setImmediate(() => setImmediate(() => call === this.#call && this.#idle(false)));
    });
  }

  begin() {
    this.#inInterval = false;
    this.#call = { timers: new Set(), intervals: new Set(), requests: new Set(), poll: repeat(() => this.#poll(), POLL_MS) };
  }

  /** Calls a function once nothing of the call is left to wait for.
   * @param {unknown} last the last expression's value, often the promise of an async main function
   * @param {() => void} onIdle */
  whenIdle(last, onIdle) {
    if (!this.#call) return;
    Object.assign(this.#call, { last, onIdle });
    this.#holdLoopForIntervals();
    this.#busyAt = performance.now();
  }

  cancel() {
    for (const timer of [...(this.#call?.timers ?? []), ...(this.#call?.intervals ?? [])]) clearTimeout(timer);
    poolIsIdle(this.#engine.isPoolThread).then((idle) => (this.#poolAbandoned = !idle));
  }

  end() {
    clearInterval(this.#call?.poll);
    this.#call = undefined;
  }

  /** @param {boolean} loopHeld */
  #idle(loopHeld) {
    this.#loopHeld = loopHeld;
    this.#poolAbandoned &&= loopHeld;
    this.#call?.onIdle?.();
  }

  #valueIsPending() {
    const last = this.#call?.last;
    return last instanceof Promise && this.#engine.peek(last).pending;
  }

  /** Keeps the event loop alive while one of the call's intervals may still settle the promise that is its last value. */
  #holdLoopForIntervals() {
    if (!this.#call?.onIdle) return;
    const { intervals, poll } = this.#call;
    if (this.#valueIsPending() && [...intervals].some((interval) => !interval._destroyed)) poll.ref();
    else poll.unref();
  }

  #isBusy() {
    if (!this.#call) return true;
    const { timers, requests, onIdle } = this.#call;
    const engine = this.#engine;
    let busy = !onIdle || requests.size > 0 || engine.hasRequests() || engine.isTesting() || this.#valueIsPending();
    for (const timer of timers) {
      if (timer._destroyed) timers.delete(timer);
      else busy ||= timer.hasRef();
    }
    return busy;
  }

  #poll() {
    this.#holdLoopForIntervals();
    if (this.#isBusy()) this.#busyAt = performance.now();
    else if (!this.#watchingPool && performance.now() - this.#busyAt > (this.#loopHeld ? SHORT_GRACE_MS : GRACE_MS)) this.#endUnlessPoolWorks();
  }

  async #endUnlessPoolWorks() {
    const call = this.#call;
    this.#watchingPool = true;
    const idle = await poolIsIdle(this.#engine.isPoolThread);
    this.#watchingPool = false;
    this.#poolAbandoned &&= !idle;
    if (call !== this.#call) return;
    // The callback of work that has just ended may have started more.
    if ((idle || this.#poolAbandoned) && !this.#isBusy()) this.#idle(true);
    else this.#busyAt = performance.now();
  }

  /** @param {unknown} callback
   * @param {boolean} isInterval */
  #guarded(callback, isInterval) {
    if (typeof callback !== "function") return callback;
    return new Proxy(callback, {
      apply: (_, timer, args) => {
        this.#inInterval = isInterval && !this.#call?.intervals.has(timer);
        try {
          // An interval that had to be broken off would block every later call too.
          if (!this.#engine.guard(() => Reflect.apply(callback, timer, args))) clearTimeout(timer);
        } finally {
          this.#inInterval = false;
        }
      },
    });
  }

  #watchTimers() {
    const timers = require("node:timers");
    timers.setTimeout = globalThis.setTimeout = new Proxy(setTimeout, {
      apply: (set, _, [callback, ...rest]) => {
        const timer = Reflect.apply(set, undefined, [this.#guarded(callback, false), ...rest]);
        // What an earlier call's interval starts is not this call's to wait for.
        if (this.#inInterval) timer.unref();
        else this.#call?.timers.add(timer);
        return timer;
      },
    });
    timers.setInterval = globalThis.setInterval = new Proxy(setInterval, {
      apply: (set, _, [callback, ...rest]) => {
        const interval = Reflect.apply(set, undefined, [this.#guarded(callback, true), ...rest]);
        // A test may be waiting for it, and an empty event loop would cancel that test.
        if (!this.#engine.isTesting()) interval.unref();
        this.#call?.intervals.add(interval);
        this.#holdLoopForIntervals();
        return interval;
      },
    });
    /** @type {(delay: any, value?: any) => Promise<any>} */
    const sleep = (delay, value) => new Promise((resolve) => setTimeout(resolve, delay, value));
    const promises = require("node:timers/promises");
    promises.setTimeout = new Proxy(promises.setTimeout, {
      apply: (set, _, [delay, value, options]) => (options ? set(delay, value, options) : sleep(delay, value)),
    });
    if (typeof Bun !== "undefined") Bun.sleep = (/** @type {any} */ delay) => sleep(delay instanceof Date ? delay.getTime() - Date.now() : delay);
  }

  /** Counts a request as the call's, and returns the function that ends it. */
  #request() {
    const [requests, request] = [this.#inInterval ? undefined : this.#call?.requests, {}];
    requests?.add(request);
    return () => void requests?.delete(request);
  }

  #watchRequests() {
    globalThis.fetch = new Proxy(fetch, { apply: (send, _, args) => Reflect.apply(send, undefined, args).finally(this.#request()) });
    const untilClosed = (/** @type {NodeJS.EventEmitter} */ emitter) => emitter.once("close", this.#request());
    const children = require("node:child_process");
    for (const name of ["exec", "execFile"]) observeResults(children, name, untilClosed);
    const unref = (/** @type {{unref(): void}} */ listener) => listener.unref();
    observeResults(require("node:net").Server.prototype, "listen", unref);
    if (typeof Bun !== "undefined") for (const name of ["serve", "listen"]) observeResults(Bun, name, unref);
    else for (const name of ["get", "request"]) observeResults(require("node:http"), name, untilClosed);
  }
}

module.exports = { Activity };
