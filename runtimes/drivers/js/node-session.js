// Node.js as a session's engine.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const { fileURLToPath, pathToFileURL } = require("node:url");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");
const { WORKSPACE, defineGlobal, endsRequest, parseRequest, textToRun } = require("./common.js");
const node = require("./node-engine.js");
const { endTests, isTesting, separateRuns } = require("./node-tests.js");
const session = require("./session.js");

/** Returns a function that waits for one request. In between, the pipe keeps no call from ending. */
function listen() {
  const pipe = new net.Socket({ fd: 3, writable: false }).unref();
  /** @type {Buffer[]} */
  const chunks = [];
  /** @type {(request: CallRequest) => void} */
  let deliver;
  pipe.on("end", () => process.exit(0));
  pipe.on("data", (chunk) => {
    chunks.push(chunk);
    if (!endsRequest(chunk)) return;
    pipe.unref();
    deliver(parseRequest(chunks.splice(0)));
  });
  return () => new Promise((resolve) => {
    deliver = resolve;
    pipe.ref();
  });
}

/** Starts the thread that breaks a busy loop. It learns when this thread last handled a SIGINT itself. */
function startWatchdog() {
  const handledAt = new BigInt64Array(new SharedArrayBuffer(8));
  // Code that is cut off never leaves its asynchronous scope. With async hooks on, as in a test, Node.js would abort for that.
  const { clearAsyncIdStack } = node.internal("async_hooks");
  defineGlobal("__ctrboxLeaveScopes", clearAsyncIdStack);
  process.on("SIGINT", () => {
    Atomics.store(handledAt, 0, BigInt(Date.now()));
    clearAsyncIdStack();
  });
  const watchdog = new Worker(__dirname + "/node-watchdog.js", { workerData: handledAt, env: {}, execArgv: ["--expose-internals"] });
  watchdog.on("error", () => node.send("note This session cannot interrupt a busy loop: a timeout in one will restart its interpreter."));
  watchdog.unref();
  return watchdog;
}

/** Any thread may work for a call, such as an addon's own, but a Worker may be meant to last. Node.js 20 gives its thread no name.
 * While there is one, only the threads that libuv has named count.
 * @param {Worker} watchdog
 * @returns {Engine["isPoolThread"]} */
function poolThreads(watchdog) {
  let workers = 0;
  process.on("worker", (worker) => {
    if (worker === watchdog) return;
    workers++;
    worker.once("exit", () => workers--);
  });
  return (name) => workers === 0 || name === "libuv-worker";
}

/** Node.js remembers for good that a package.json was missing, so it must not look for a package that is yet to come. */
function skipAbsentPackages() {
  const loader = /** @type {any} */ (Module);
  const findPath = loader._findPath;
  loader._findPath = (/** @type {string} */ request, /** @type {string[] | null} */ folders, /** @type {boolean} */ isMain) => {
    const name = request.split("/", request.startsWith("@") ? 2 : 1).join("/");
    const mayHold = (/** @type {string} */ folder) => !session.PACKAGE_FOLDERS.includes(folder) || fs.existsSync(`${folder}/${name}`);
    return findPath(request, folders?.filter(mayHold), isMain);
  };
}

/** @returns {Map<string, unknown>} */
const esModules = () => node.loader().loadCache;

/** @param {CallRequest} first */
function serve(first) {
  const watchdog = startWatchdog();
  separateRuns();
  skipAbsentPackages();
  session.serve(first, {
    ...node,
    nextRequest: listen(),
    extension: ".js",
    checksImports: true,
    async compile(file, request, prologue) {
      const text = textToRun(file, request, `[[${request.script?.cell?.imports}],async(__ctrbox)=>{${prologue}`, "\n") + "\n}]";
      const [imports, run] = new vm.Script(text, { ...node.scriptOptions(file), lineOffset: -1 }).runInThisContext();
      return { imports, run };
    },
    // The watchdog covers everything.
    guard(work) {
      work();
      return true;
    },
    isGuarded: () => true,
    begin(file, request) {
      for (const [name, value] of Object.entries(node.becomeMain(file, request))) defineGlobal(name, value);
      const url = "file://" + file;
      const { resolve } = node.internal("modules/esm/initialize_import_meta").initializeImportMeta({}, { url }, node.loader());
      return { meta: { dirname: WORKSPACE, filename: file, url, resolve } };
    },
    hasRequests: () => /** @type {any} */ (process)._getActiveRequests().length > 0,
    isPoolThread: poolThreads(watchdog),
    isTesting,
    endTests,
    loadedFiles() {
      const urls = [...esModules().keys()].filter((url) => url.startsWith("file:"));
      return [...Object.keys(require.cache), ...urls.map((url) => fileURLToPath(url))];
    },
    forget(file) {
      delete require.cache[file];
      Map.prototype.delete.call(esModules(), pathToFileURL(file).href);
    },
  });
}

module.exports = { serve };
