// Applies the workspace's tsconfig.json. Bun reads how to compile decorators and JSX only when it starts, which is before the workspace is filled.
"use strict";

const fs = require("node:fs");
const { WORKSPACE } = require("./common.js");
const bun = require("./bun-engine.js");

const HANDOVER = "/ctrbox/call/request.json";
const READ_AT_START = /decorator|^jsx|^useDefineForClassFields$|^verbatimModuleSyntax$/i;
const F_SETFD = 2;

/** Returns a tsconfig.json with only the settings that Bun reads at its start, or "" if there are none. */
function startSettings() {
  try {
    const { extends: base, compilerOptions } = Bun.JSONC.parse(fs.readFileSync(WORKSPACE + "/tsconfig.json", "utf8"));
    const options = Object.entries(compilerOptions ?? {}).filter(([name]) => READ_AT_START.test(name));
    return base || options.length > 0 ? JSON.stringify({ extends: base, compilerOptions: Object.fromEntries(options) }) : "";
  } catch {
    // Bun also goes on without a file that it cannot read.
    return "";
  }
}

/** Replaces this process with a Bun that starts in the workspace and takes over the request. It returns if that is needless or impossible.
 * @param {string} driver
 * @param {CallRequest} request */
function restartInWorkspace(driver, request) {
  const settings = startSettings();
  if (!settings) return;
  try {
    // process.execve would close the descriptors for requests and events.
    const { dlopen, ptr } = require(/** @type {string} */ ("bun:ffi"));
    const { execv, fcntl } = dlopen("libc.so.6", { execv: { args: ["ptr", "ptr"] }, fcntl: { args: ["int", "int", "int"] } }).symbols;
    const words = [process.execPath, "--no-install", "--no-env-file", "--config=/dev/null", driver, HANDOVER].map((word) => Buffer.from(word + "\0"));
    fs.writeFileSync(HANDOVER, JSON.stringify({ ...request, settings }));
    process.chdir(WORKSPACE);
    for (const fd of [3, 4]) fcntl(fd, F_SETFD, 0);
    execv(words[0], new BigUint64Array([...words.map((word) => BigInt(ptr(word))), 0n]));
  } catch {
    // An operator's image may have another C library. A session goes on with lateCompiler.
    if (!request.session) bun.send(`note Bun could not restart in ${WORKSPACE}, so the settings of tsconfig.json for decorators and JSX do not apply.`);
  }
}

/** @returns {CallRequest} */
function takeOverRequest() {
  const request = JSON.parse(fs.readFileSync(HANDOVER, "utf8"));
  fs.unlinkSync(HANDOVER);
  return request;
}

/** Returns a function that compiles a call's text if the settings are not those that Bun started with.
 * @param {CallRequest} first */
function lateCompiler({ settings: applied = "" }) {
  let noted = applied;
  return (/** @type {string} */ file, /** @type {string} */ text) => {
    const settings = startSettings();
    if (settings === applied) return text;
    if (settings !== noted) {
      bun.send("note Bun started before tsconfig.json had its present settings for decorators and JSX. They apply to a call's own code, " +
        "whose errors may then name wrong lines, but not to imported files. Reset the session to apply them fully.");
    }
    noted = settings;
    const loader = bun.loaderFor(text);
    if (loader === "ts" && !text.includes("@")) return text;
    // The transpiler would put values of its own in the place of these.
    const define = { __dirname: JSON.stringify(WORKSPACE), __filename: JSON.stringify(file), "process.env.NODE_ENV": "process.env.NODE_ENV" };
    return new Bun.Transpiler({ loader, target: "bun", tsconfig: settings || "{}", autoImportJSX: true, trimUnusedImports: true, define }).transformSync(text);
  };
}

module.exports = { lateCompiler, restartInWorkspace, takeOverRequest };
