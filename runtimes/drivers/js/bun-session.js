// Bun as a session's engine.
"use strict";

const fs = require("node:fs");
const vm = require("node:vm");
const { defineGlobal } = require("./common.js");
const bun = require("./bun-engine.js");
const session = require("./session.js");

const { drainMicrotasks } = require(/** @type {string} */ ("bun:jsc"));
const trampoline = new vm.Script("__ctrboxWork()", { filename: "ctrbox:guard" });
let guarded = false;

/** Bun can break off only what runs below node:vm, so the promises that work settles continue there too.
 * @type {Engine["guard"]} */
function guard(work) {
  if (guarded) {
    work();
    return true;
  }
  guarded = true;
  defineGlobal("__ctrboxWork", () => {
    work();
    drainMicrotasks();
  });
  try {
    trampoline.runInThisContext({ breakOnSigint: true, displayErrors: false });
    return true;
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error)?.code !== "ERR_SCRIPT_EXECUTION_INTERRUPTED") throw error;
    process.emit("SIGINT");
    return false;
  } finally {
    guarded = false;
  }
}

/** @param {string} file
 * @param {string} text */
async function load(file, text) {
  try {
    return await bun.runAsModule(file, text);
  } finally {
    delete require.cache[file];
  }
}

/** The resolver remembers each package that it did not find. */
function rereadPackages() {
  bun.rereadFolders(true);
  for (const root of session.PACKAGE_FOLDERS.filter((folder) => fs.existsSync(folder))) {
    for (const name of fs.readdirSync(root)) {
      bun.reread(`${root}/${name}`);
      if (name.startsWith("@")) for (const member of fs.readdirSync(`${root}/${name}`)) bun.reread(`${root}/${name}/${member}`);
    }
  }
}

/** Bun's children get the variables of its start unless they are given others. */
function passOnVariables() {
  for (const name of ["spawn", "spawnSync"]) {
    Bun[name] = new Proxy(Bun[name], {
      apply: (spawn, _, [first, options]) =>
        Array.isArray(first) ? spawn(first, { env: process.env, ...options }) : spawn({ env: process.env, ...first }),
    });
  }
}

/** @param {CallRequest} first */
function serve(first) {
  passOnVariables();
  // Bun keeps a SIGINT that came as a guard ended, and gives it to a later guard. This one takes it, so that the next call does not.
  process.on("SIGINT", () => guard(() => Bun.sleepSync(5)));
  // Bun's own keeps reading the first call's input.
  Object.defineProperty(console, Symbol.asyncIterator, {
    value: () => require("node:readline").createInterface({ input: process.stdin })[Symbol.asyncIterator](),
  });
  session.serve(first, {
    ...bun,
    extension: ".ts",
    checksImports: false,
    async compile(file, script, prologue) {
      bun.declareImplicit(script);
      if (!script.cell?.needsModule) {
        const [imports, run] = (await load(file, `export default[${script.cell?.imports},async(__ctrbox)=>{${prologue}${script.body}\n}]`)).default;
        return { imports, run };
      }
      const body = `const {__ctrbox}=globalThis;${prologue}${script.body}`;
      if (bun.syntaxError(file, body)) throw new SyntaxError("The rewritten source does not compile.");
      const imports = (await load(file + ".imports.ts", "export default" + script.cell.imports)).default;
      return { imports, run: (hook) => (defineGlobal("__ctrbox", hook), load(file, body)) };
    },
    runAsModule: (file, source) => load(file + ".source.ts", source),
    guard,
    isGuarded: () => guarded,
    begin(file, request, newLayer) {
      if (newLayer) rereadPackages();
      else bun.rereadFolders(false);
      bun.becomeMain(file, request);
      // The old one has seen its end of file.
      Bun.stdin = Bun.file(0);
      return {};
    },
    hasRequests: () => false,
    loadedFiles: () => Object.keys(require.cache),
    forget: (file) => void delete require.cache[file],
  });
}

module.exports = { serve };
