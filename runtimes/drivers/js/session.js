// A session on either engine: it runs one call after another, and keeps what they declare.
"use strict";

const fs = require("node:fs");
const { WORKSPACE, sendResult, textToRun } = require("./common.js");
const { Activity } = require("./activity.js");
const { Modules, PACKAGE_FOLDERS } = require("./modules.js");
const { Scope } = require("./scope.js");

const INTERRUPTED = 130;

/** @typedef {{source: string, last?: unknown, code: number, report?: Promise<void>, restoreVariables: () => void}} Call */

/** Sets a call's variables, and returns the function that restores them.
 * @param {string[]} pairs */
function setVariables(pairs) {
  const earlier = new Map();
  for (const pair of pairs) {
    const name = pair.slice(0, pair.indexOf("="));
    if (!earlier.has(name)) earlier.set(name, process.env[name]);
    process.env[name] = pair.slice(name.length + 1);
  }
  return () => {
    for (const [name, value] of earlier) {
      // Bun's fetch notices an empty proxy variable, but not a deleted one.
      process.env[name] = value ?? "";
      if (value === undefined) delete process.env[name];
    }
  };
}

/** Gives the call a new process.stdin, since the last call's stream has ended. */
function renewInput() {
  /** @type {fs.ReadStream | undefined} */
  let stream;
  const get = () => (stream ??= fs.createReadStream("", { fd: 0, autoClose: false }));
  Object.defineProperty(process, "stdin", { get, configurable: true, enumerable: true });
}

/** Bun loads the package that JSX needs as it compiles a call. Any other failure there means that the rewritten source is wrong.
 * @param {any} error */
function rethrowUnresolved(error) {
  if (error?.name === "ResolveMessage") throw error;
  return undefined;
}

class Session {
  #engine;
  #activity;
  #modules;
  #scope = new Scope();
  #count = 0;
  #layer = "";
  #limitEnv = "";
  /** @type {Call | undefined} */
  #call;

  /** @param {Engine} engine */
  constructor(engine) {
    this.#engine = engine;
    this.#activity = new Activity(engine);
    this.#modules = new Modules(engine);
    process.chdir(WORKSPACE);
    process.on("SIGINT", () => this.#interrupt());
    for (const event of ["uncaughtException", "unhandledRejection"]) {
      process.on(event, (error) => process.listenerCount(event) === 1 && this.#report(error));
    }
  }

  /** @param {CallRequest} request */
  async start(request) {
    if (request.limitEnv && request.limitEnv.join() !== this.#limitEnv) {
      this.#limitEnv = request.limitEnv.join();
      setVariables(request.limitEnv);
    }
    const call = (this.#call = { source: request.source, code: 0, restoreVariables: setVariables(request.env ?? []) });
    const file = `${WORKSPACE}/call-${++this.#count}${this.#engine.extension}`;
    const newLayer = request.layer !== this.#layer;
    this.#layer = request.layer;
    this.#activity.begin();
    try {
      this.#enterFolder();
      renewInput();
      this.#modules.begin(newLayer);
      const extras = this.#engine.begin(file, request, newLayer);
      await this.#evaluate(call, file, request, extras);
    } catch (error) {
      // An interrupted call may fail later, for want of the children that were killed with it.
      if (this.#call === call) this.#report(error);
    }
    if (this.#call === call) this.#activity.whenIdle(this.#call.last, () => this.#finish(call));
  }

  /** @param {Call} call
   * @param {string} file
   * @param {CallRequest} request
   * @param {object} extras */
  async #evaluate(call, file, request, extras) {
    const { source, script } = request;
    const names = script?.cell?.names ?? [];
    const prologue = (script?.cell?.strict ? '"use strict";' : "") + this.#scope.prologue(names);
    const cell = script && (await this.#engine.compile(file, request, prologue).catch(rethrowUnresolved));
    if (!cell) return this.#evaluateAsModule(call, file, source);
    for (const each of cell.imports) await this.#import(each);
    const hook = {
      ...this.#scope.open(names),
      ...extras,
      set last(/** @type {unknown} */ value) {
        call.last = value;
      },
      mustPause: () => this.#call !== call || !this.#engine.isGuarded(),
      pause: () => this.#runInterruptibly(call, () => {}),
    };
    return this.#runInterruptibly(call, () => cell.run.call(undefined, hook));
  }

  /** Runs work from the event loop, where SIGINT can end it. For a call that is over, it never settles.
   * @param {Call} call
   * @param {() => unknown} work */
  #runInterruptibly(call, work) {
    return new Promise((resolve) => setImmediate(() => this.#call === call && this.#engine.guard(() => resolve(work()))));
  }

  /** @param {Call} call
   * @param {string} file
   * @param {string} source */
  #evaluateAsModule(call, file, source) {
    const problem = this.#engine.syntaxError(file, source);
    if (!problem) {
      this.#engine.send("note This code ran as a module of its own, so the session does not keep its declarations. Assign them to globalThis.");
      return this.#engine.runAsModule(file, textToRun(file, { source }));
    }
    process.stderr.write(problem + "\n");
    this.#engine.send("compile-failed");
    call.code = 1;
    return undefined;
  }

  /** @param {Import} declaration */
  async #import([load, bindings, specifier]) {
    const namespace = await load().catch((error) => {
      this.#modules.importFailed();
      throw error;
    });
    for (const [local, exported] of bindings) {
      if (exported === null) this.#scope.set(local, namespace);
      else if (exported in namespace) this.#scope.bind(local, () => namespace[exported]);
      else if (this.#engine.checksImports) throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${exported}'`);
    }
  }

  #enterFolder() {
    try {
      process.chdir(fs.readlinkSync("/proc/self/cwd"));
    } catch {
      process.chdir(WORKSPACE);
      this.#engine.send(`note The working directory was deleted, so this call ran in ${WORKSPACE}.`);
    }
  }

  /** @param {unknown} error */
  #report(error) {
    if (this.#call) this.#call.code = 1;
    try {
      process.stderr.write(this.#engine.describeError(error) + "\n");
    } catch {
      process.stderr.write("Uncaught: a value that cannot be inspected\n");
    }
  }

  #interrupt() {
    if (!this.#call) return;
    this.#activity.cancel();
    Object.assign(this.#call, { code: INTERRUPTED, last: undefined });
    this.#finish(this.#call);
  }

  /** @param {Call} call */
  #finish(call) {
    call.report ??= this.#engine.endTests()?.then(() => {
      call.report = undefined;
      this.#finish(call);
    });
    if (call.report) return;
    this.#engine.guard(() => sendResult(this.#engine, call.last));
    if (this.#call !== call) return;
    this.#call = undefined;
    this.#activity.end();
    this.#scope.close();
    this.#modules.end(call.source);
    call.restoreVariables();
    const code = call.code || (process.exitCode ?? 0);
    process.exitCode = 0;
    this.#engine.nextRequest().then((request) => this.start(request));
    this.#engine.send("done " + code);
  }
}

/** @param {CallRequest} first
 * @param {Engine} engine */
const serve = (first, engine) => void new Session(engine).start(first);

module.exports = { PACKAGE_FOLDERS, serve };
