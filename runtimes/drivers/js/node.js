// The JavaScript driver. It runs one program as "node main.js" would, or becomes a session.
"use strict";

const fs = require("node:fs");
const { WORKSPACE, defineDisplay, defineGlobal, endsRequest, parseRequest, textToRun } = require("./common.js");
const node = require("./node-engine.js");
const { reportAtExit, runModule } = require("./oneshot.js");

/** @returns {CallRequest} */
function readRequest() {
  const chunks = [];
  for (;;) {
    const chunk = Buffer.allocUnsafe(64 << 10);
    const length = fs.readSync(3, chunk);
    if (length === 0) process.exit(0);
    chunks.push(chunk.subarray(0, length));
    if (endsRequest(chunks[chunks.length - 1])) return parseRequest(chunks);
  }
}

/** Lets a program start itself again as a worker or a child, though its file is not in the workspace.
 * @param {string} file
 * @param {string} source */
function redirectRestarts(file, source) {
  const copy = "/ctrbox/call/main.js";
  const redirect = (/** @type {any[]} */ [target, ...rest]) => {
    if (![file, "file://" + file].includes(String(target))) return [target, ...rest];
    fs.writeFileSync(copy, source);
    return [copy, ...rest];
  };
  /** @type {any} */
  const [threads, children] = [require("node:worker_threads"), require("node:child_process")];
  threads.Worker = new Proxy(threads.Worker, { construct: (Worker, args, target) => Reflect.construct(Worker, redirect(args), target) });
  children.fork = new Proxy(children.fork, { apply: (fork, _, args) => fork(...redirect(args)) });
}

/** @param {CallRequest} request */
function runOneShot(request) {
  process.chdir(WORKSPACE);
  const file = WORKSPACE + (fs.existsSync("main.js") ? "/main-call.js" : "/main.js");
  const scope = node.becomeMain(file, request);
  reportAtExit(node, file, request);
  if (/worker_threads|fork/.test(request.source)) redirectRestarts(file, request.source);
  let main;
  try {
    main = request.script ? node.compileCommonJS(file, textToRun(file, request, "", "\n"), -1) : node.compileCommonJS(file, request.source);
  } catch {
    for (const [name, value] of Object.entries(scope)) if (name !== "exports") defineGlobal(name, value);
    return runModule(node, file, request);
  }
  // Called from the event loop, the program has no frame of ours below it.
  setImmediate(main.bind(scope.exports, ...Object.values(scope)));
}

/** Runs once what every call needs. Node.js compiles its own functions at their first use, which would slow the real call. */
function warmUp() {
  new console.Console(new (require("node:stream").Writable)({ write() {} })).log("%s", 1, [{ a: "" }]);
  process.stdout.write("");
  node.becomeMain(__filename, { args: null });
  node.compileCommonJS(__filename, "");
  node.inspect(node.peek(Promise.resolve("")));
  // Only some programs are ES modules, but loading that machinery would double their time.
  node.runAsModule(__filename, 'import "node:path"').then(() => setImmediate(() => {
    node.send("ready");
    const request = readRequest();
    if (request.session) require("./node-session.js").serve(request);
    else runOneShot(request);
  }));
}

// The user's children and workers get none of the driver's options.
process.execArgv = [];
// A start from a snapshot lacks this.
console.Console ??= node.internal("console/constructor").Console;
node.makeOutputBlocking();
node.honourProxy();
defineDisplay(node);
warmUp();
