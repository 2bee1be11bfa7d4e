// The TypeScript driver. It runs one program as "bun main.ts" would, or becomes a session.
// Bun boots in a few milliseconds, and each node: module adds some more, so a one-shot's path loads none.
// runtimes/drivers.go joins this file with the three that it requires.

const { WORKSPACE, defineDisplay, parseRequest } = require("./common.js");
const bun = require("./bun-engine.js");
const { reportAtExit, runModule } = require("./oneshot.js");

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

/** Returns the name under which the call runs.
 * @param {CallRequest} request */
function enterWorkspace(request) {
  process.chdir(WORKSPACE);
  if (Bun.file(".env").size > 0) process.loadEnvFile(".env");
  bun.rereadFolders(request.layer !== "");
  return WORKSPACE + (Bun.file("main.ts").size > 0 ? "/main-call.ts" : "/main.ts");
}

/** @param {string} file
 * @param {CallRequest} request */
function runOneShot(file, request) {
  const { source, script } = request;
  bun.becomeMain(file, request);
  bun.declareImplicit(script);
  reportAtExit(bun, file, request);
  // Node.js turns an unhandled rejection into an uncaught exception by itself.
  const raise = (/** @type {any} */ reason) => process.listenerCount("unhandledRejection") === 1 && process.emit("uncaughtException", reason);
  process.on("unhandledRejection", raise);
  if (source.includes("Worker")) redirectWorkers(file, source);
  return runModule(bun, file, request);
}

const nextTurn = () => new Promise((resolve) => setImmediate(resolve));

/** Runs a dummy one-shot and undoes it. Bun compiles each function at its first use, which would slow the real call. */
async function warmUp() {
  const source = "const warm: string[] = [1].map((n: number) => String(n));\n__ctrbox.last = warm";
  process.chdir("/");
  bun.rereadFolders(false);
  await runOneShot("/ctrbox/warm.ts", parseRequest([Buffer.from(`{}\xfe${source}\xff`, "latin1")]));
  bun.inspect([process.listenerCount("exit")]);
  for (const event of ["exit", "beforeExit", "uncaughtException", "unhandledRejection"]) process.removeAllListeners(event);
  Reflect.deleteProperty(globalThis, "__ctrbox");
  await nextTurn();
}

/** If this file ended while work was pending, Bun would collect garbage for longer than a small call takes. So the file awaits this. */
async function firstRequest() {
  await warmUp();
  const pending = bun.nextRequest();
  bun.send("ready");
  const request = await pending;
  if (Bun.file(WORKSPACE + "/tsconfig.json").size > 0) require("./bun-tsconfig.js").restartInWorkspace(import.meta.filename, request);
  return request;
}

// The user's children and workers get none of the driver's options.
process.execArgv = [];
bun.makeOutputBlocking();
defineDisplay(bun);
// A driver that bun-tsconfig.js started has an argument.
const request = process.argv.length > 2 ? require("./bun-tsconfig.js").takeOverRequest() : await firstRequest();
if (request.session) require("./bun-session.js").serve(request);
else runOneShot(enterWorkspace(request), request);
await nextTurn();
