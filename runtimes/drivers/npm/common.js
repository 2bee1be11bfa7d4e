// What the builder's phases and the session share.
"use strict";

const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

const LAYER = "/ctrbox/packages";
const OWN = LAYER + "/js";
/** The builder installs in this copy of the project. Each node_modules in it is then mounted over the project's own. */
const TREE = OWN + "/tree";
/** Hard links to the files of TREE, from which a session restores those that it has changed. */
const PRISTINE = OWN + "/pristine";
/** The commands of the project's package manager. */
const TOOLS = OWN + "/tool/node_modules/.bin";
const PLAN = OWN + "/plan.json";
/** A link to the project's folder, through which the layer reaches it wherever it lies. */
const PROJECT_LINK = path.join(process.env.HOME ?? "", ".local/share/ctrbox/js-project");

/** A failure whose message is for the caller. */
class Failure extends Error {}

/** Finds a command of the image, passing over the layer's.
 * @param {string} name */
function inImage(name) {
  const folders = (process.env.PATH ?? "").split(":").filter((folder) => !folder.startsWith(LAYER) && !folder.includes("node_modules"));
  return folders.map((folder) => path.join(folder, name)).find((file) => fs.existsSync(file)) ?? "";
}

/** Loads one of the libraries that come with npm.
 * @param {string} name */
const fromNpm = (name) => createRequire(fs.realpathSync(inImage("npm")))(name);

/** @param {string} file */
const readText = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8").replace(/^\uFEFF/, "") : "");

/** @param {string} file
 * @returns {any} */
const readJSON = (file) => JSON.parse(readText(file) || "{}");

/** @param {string} folder */
const list = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);

/** @param {string} file */
const remove = (file) => fs.rmSync(file, { recursive: true, force: true });

/** @param {string} file
 * @param {string} text */
function write(file, text, mode = 0o644) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode });
}

/** Makes a symlink, unless the name is taken.
 * @param {string} target
 * @param {string} file */
function link(target, file) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  if (!fs.lstatSync(file, { throwIfNoEntry: false })) fs.symlinkSync(target, file);
}

/** @param {string} file */
const digestOf = (file) => (fs.statSync(file, { throwIfNoEntry: false })?.isFile() ? createHash("sha256").update(fs.readFileSync(file)).digest("hex") : "");

/** Returns the specs of a folder's dependencies, by their names.
 * @param {string} folder
 * @returns {Record<string, string>} */
function dependenciesOf(folder) {
  const manifest = readJSON(path.join(folder, "package.json"));
  return { ...manifest.devDependencies, ...manifest.optionalDependencies, ...manifest.dependencies };
}

/** Native addons compile against the headers beside Node.js, which node-gyp would otherwise download. */
function gypEnv() {
  const prefix = path.resolve(inImage("node"), "../..");
  return fs.existsSync(prefix + "/include/node/node.h") ? { npm_config_nodedir: prefix } : {};
}

/** Splits NAME@REST.
 * @param {string} spec
 * @returns {[name: string, rest: string]} */
function split(spec) {
  const at = spec.indexOf("@", 1);
  return at < 0 ? [spec, ""] : [spec.slice(0, at), spec.slice(at + 1)];
}

/** Runs a program's main function, and ends with a Failure's message alone.
 * @param {() => unknown} main */
async function runMain(main) {
  try {
    await main();
  } catch (error) {
    console.error(error instanceof Failure ? error.message : `A manifest or a lock file is not in its usual form (${error}). Correct it.`);
    process.exitCode = 1;
  }
}

module.exports = {
  LAYER, OWN, PLAN, PRISTINE, PROJECT_LINK, TOOLS, TREE,
  Failure, dependenciesOf, digestOf, fromNpm, gypEnv, inImage, link, list, readJSON, readText, remove, runMain, split, write,
};
