// The TypeScript driver. It runs one program as "bun main.ts" would, or becomes a session.
// Bun boots in a few milliseconds, and each node: module adds some more, so a one-shot's path loads none.

const { WORKSPACE } = require("./common.js");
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
  if (Bun.file(".env").size > 0) process.loadEnvFile(".env");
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

/** Takes the paths of a call once, since Bun sets up each at its first use. */
function warm() {
  bun.rereadFolders(false);
  bun.becomeMain(import.meta.filename, { args: null });
  bun.inspect([process.listenerCount("exit")]);
  return bun.runPlain("/ctrbox/warm.ts", "const warm: number[] = [1].map((n) => n)");
}

// The user's children and workers get none of the driver's options.
process.execArgv = [];
bun.makeOutputBlocking();
await warm();

// When this file ends with work left, Bun collects garbage for longer than a small call takes. So it awaits the call.
const pending = bun.nextRequest();
bun.send("ready");
const request = await pending;
if (request.session) require("./bun-session.js").serve(request);
else runOneShot(request);
await new Promise((resolve) => setImmediate(resolve));
