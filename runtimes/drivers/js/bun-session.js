// Bun as a session's engine.
"use strict";

const fs = require("node:fs");
const vm = require("node:vm");
const { WORKSPACE, defineGlobal, textToRun } = require("./common.js");
const bun = require("./bun-engine.js");
const { lateCompiler } = require("./bun-tsconfig.js");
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

/** A path or a usual alias, where it is imported. A match in a comment costs only a look-up. */
const LOCAL_IMPORT = /\b(?:from|import|require)[\s(]*["'`]((?:[./~#]|@\/)[^"'`\n]*)/g;

/** Bun remembers for good that a module threw, and does not list it as loaded. So this follows the imports from a call's source.
 * @param {string} source */
function forgetThrown(source) {
  const texts = [[WORKSPACE, source]];
  const seen = new Set();
  for (const [folder, text] of texts) {
    for (const [, specifier] of text.matchAll(LOCAL_IMPORT)) {
      if (seen.size === 0) for (const file of Object.keys(require.cache)) seen.add(file);
      try {
        const file = Bun.resolveSync(specifier, folder);
        if (seen.has(file) || !/\.[cm]?[jt]sx?$/.test(file)) continue;
        seen.add(file);
        delete require.cache[file];
        texts.push([file.slice(0, file.lastIndexOf("/")), fs.readFileSync(file, "utf8")]);
      } catch {
        // No such module was loaded.
      }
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
  const compileLate = lateCompiler(first);
  const loadCall = async (/** @type {string} */ file, /** @type {string} */ text) => load(file, compileLate(file, text));
  // Bun's own keeps reading the first call's input.
  Object.defineProperty(console, Symbol.asyncIterator, {
    value: () => require("node:readline").createInterface({ input: process.stdin })[Symbol.asyncIterator](),
  });
  session.serve(first, {
    ...bun,
    extension: ".ts",
    checksImports: false,
    async compile(file, request, prologue) {
      const cell = request.script?.cell;
      bun.declareImplicit(request.script);
      if (!cell?.needsModule) {
        const text = textToRun(file, request, `export default[[${cell?.imports}],async(__ctrbox)=>{${prologue}`) + "\n}]";
        const [imports, run] = (await loadCall(file, text)).default;
        return { imports, run };
      }
      const text = textToRun(file, request, "const {__ctrbox}=globalThis;" + prologue);
      if (bun.syntaxError(file, text)) throw new SyntaxError("The rewritten source does not compile.");
      const imports = (await load(file + ".imports.ts", `export default[${cell.imports}]`)).default;
      return { imports, run: (hook) => (defineGlobal("__ctrbox", hook), loadCall(file, text)) };
    },
    runAsModule: (file, source) => loadCall(file + ".source.ts", source),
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
    isPoolThread: (name) => name.startsWith("Bun Pool"),
    // Bun runs tests only under "bun test".
    isTesting: () => false,
    endTests: () => undefined,
    forgetThrown,
    loadedFiles: () => Object.keys(require.cache),
    forget: (file) => void delete require.cache[file],
  });
}

module.exports = { serve };
