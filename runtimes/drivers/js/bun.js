// The TypeScript driver. It runs one program as "bun main.ts" would, or becomes a session.
// Bun boots in a few milliseconds, and each node: module adds some more, so a one-shot's path loads none.
"use strict";

const { WORKSPACE, defineGlobal } = require("./common.js");
const bun = require("./bun-engine.js");
const { reportEnd, runModule } = require("./oneshot.js");

/** Lets a program start itself again as a worker, though its file is not in the workspace.
 * @param {string} file
 * @param {string} source */
function redirectWorkers(file, source) {
  const copy = "/ctrbox/call/main.ts";
  for (const owner of /** @type {any[]} */ ([globalThis, require("node:worker_threads")])) {
    owner.Worker = new Proxy(owner.Worker, {
      construct(Worker, [target, ...rest], derived) {
        if (![file, "file://" + file].includes(String(target))) return Reflect.construct(Worker, [target, ...rest], derived);
        require("node:fs").writeFileSync(copy, source);
        return Reflect.construct(Worker, [copy, ...rest], derived);
      },
    });
  }
}

/** @param {CallRequest} request */
function runOneShot(request) {
  const { source, script } = request;
  process.chdir(WORKSPACE);
  bun.rereadFolders(request.layer !== "");
  const file = WORKSPACE + (Bun.file("main.ts").size > 0 ? "/main-call.ts" : "/main.ts");
  bun.becomeMain(file, request);
  bun.declareImplicit(script);
  reportEnd(bun, file, request);
  // Node.js does this itself.
  process.on("unhandledRejection", (reason) => process.listenerCount("unhandledRejection") === 1 && process.emit("uncaughtException", /** @type {Error} */ (reason)));
  if (source.includes("Worker")) redirectWorkers(file, source);
  runModule(bun, file, request);
}

bun.makeOutputBlocking();
process.execArgv = [];
// What the first call would otherwise set up.
process.listenerCount("exit");
defineGlobal("__ctrbox", undefined);

const pending = bun.nextRequest();
bun.send("ready");
pending.then((request) => (request.session ? require("./bun-session.js").serve(request) : runOneShot(request)));
