// Keeps a session's loaded modules in step with its workspace and its package layer.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const { WORKSPACE } = require("./common.js");

const LAYER = "/ctrbox/packages/node_modules";
const PACKAGE_FOLDERS = [LAYER, "/node_modules"];

/** @param {string} file */
function stampOf(file) {
  try {
    const { ino, size, mtimeMs } = fs.statSync(file);
    return { text: `${ino} ${size} ${mtimeMs}`, writtenAt: mtimeMs };
  } catch {
    return { text: "", writtenAt: 0 };
  }
}

/** @param {string} name */
function versionOf(name) {
  try {
    return String(JSON.parse(fs.readFileSync(`${LAYER}/${name}/package.json`, "utf8")).version);
  } catch {
    return "";
  }
}

/** Returns a map that fills with the packages that a library required in vain, each with that library's name. */
function watchFailedRequires() {
  /** @type {Map<string, string>} */
  const soughtBy = new Map();
  const loader = /** @type {any} */ (Module);
  const packageIn = (/** @type {string} */ path) => path.split("/", path.startsWith("@") ? 2 : 1).join("/");
  loader._resolveFilename = new Proxy(loader._resolveFilename, {
    apply(resolve, self, args) {
      try {
        return Reflect.apply(resolve, self, args);
      } catch (error) {
        const [request, seeker] = [String(args[0]), String(args[1]?.filename).split("/node_modules/").slice(1).at(-1)];
        if (seeker && /^[@\w]/.test(request) && !versionOf(packageIn(request))) soughtBy.set(packageIn(request), packageIn(seeker));
        throw error;
      }
    },
  });
  return soughtBy;
}

class Modules {
  #engine;
  /** The stamps of the workspace's loaded files.
   * @type {Map<string, string>} */
  #files = new Map();
  /** The versions of the layer's loaded packages.
   * @type {Map<string, string>} */
  #packages = new Map();
  /** @type {string[]} */
  #changed = [];
  #soughtBy = watchFailedRequires();
  #beganAt = 0;
  /** Says that a call both loaded and wrote a file. Neither engine tells which came first. */
  #uncertain = false;

  /** @param {Engine} engine */
  constructor(engine) {
    this.#engine = engine;
  }

  /** @param {boolean} newLayer */
  begin(newLayer) {
    this.#beganAt = Date.now() + 1;
    this.#changed = this.#changedFiles();
    // Any of the others may have imported a changed one.
    if (this.#changed.length > 0 || this.#uncertain) {
      for (const file of this.#files.keys()) this.#engine.forget(file);
      this.#files.clear();
      this.#uncertain = false;
    }
    if (!newLayer) return;
    for (const [name, seeker] of this.#soughtBy) {
      if (!versionOf(name)) continue;
      this.#soughtBy.delete(name);
      if (!this.#packages.has(seeker)) continue;
      this.#engine.send(`note ${seeker} looked for ${name} before this install. If it still finds no ${name}, reset the session.`);
    }
    for (const [name, loaded] of this.#packages) {
      const installed = versionOf(name);
      if (installed === loaded) continue;
      this.#engine.send(`note ${name} ${loaded} is already loaded and is now stale; reset the session to use ${installed || "what is installed"}.`);
    }
  }

  /** An engine remembers a failed module, though what it lacked may be there next time. */
  importFailed() {
    for (const file of this.#engine.loadedFiles()) if (file.startsWith(WORKSPACE + "/") && !this.#files.has(file)) this.#engine.forget(file);
  }

  #changedFiles() {
    return [...this.#files].filter(([file, stamp]) => stampOf(file).text !== stamp).map(([file]) => file);
  }

  /** @param {string} source */
  end(source) {
    this.#engine.forgetThrown?.(source);
    const changedInCall = this.#changedFiles();
    for (const file of this.#engine.loadedFiles()) {
      // The layer links to a project's packages, which lie in the workspace.
      const below = file.startsWith(LAYER + "/") ? file.slice(LAYER.length + 1) : file.split("/node_modules/").slice(1).at(-1);
      if (below) {
        const name = below.split("/", below[0] === "@" ? 2 : 1).join("/");
        if (!this.#packages.has(name) && versionOf(name)) this.#packages.set(name, versionOf(name));
      } else if (file.startsWith(WORKSPACE + "/") && !this.#files.has(file)) {
        const { text, writtenAt } = stampOf(file);
        this.#files.set(file, text);
        this.#uncertain ||= writtenAt >= this.#beganAt && writtenAt <= Date.now() + 1;
      }
    }
    const stale = [...this.#changed.filter((file) => !this.#files.has(file)), ...changedInCall];
    if (stale.length > 0) {
      const names = stale.slice(0, 5).join(", ");
      this.#engine.send(`note ${names} changed after it was loaded, so names from it are stale; a later call can import it again for the new code.`);
    }
  }
}

module.exports = { Modules, PACKAGE_FOLDERS };
