// The installers' helper, which runs on Node.js and on Bun, in the folder of their scratch project.
//
//   manifest.js held SPEC…    depend on the versions to prefer; fail if there are none
//   manifest.js wanted SPEC…  depend on the packages that were asked for
//   manifest.js npm | bun     record the set in that installer's lock file
//   manifest.js trust         let Bun run the scripts of every package of the set
"use strict";

const fs = require("node:fs");
const path = require("node:path");

/** @param {string} spec
 * @returns {[name: string, version: string]} */
function split(spec) {
  const at = spec.indexOf("@", 1);
  return at < 0 ? [spec, "*"] : [spec.slice(0, at), spec.slice(at + 1)];
}

/** Returns the names and versions in a file of the call folder.
 * @param {string} name */
function readSet(name) {
  const file = "/ctrbox/call/" + name;
  const lines = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => line.split(" ", 2));
}

/** @param {object} fields */
const writeManifest = (fields) => fs.writeFileSync("package.json", JSON.stringify({ name: "ctrbox-packages", private: true, ...fields }));

/** @param {string} file
 * @returns {[location: string, entry: any][]} */
const readLock = (file) => Object.entries(require(path.resolve(file)).packages ?? {});

/** @type {Record<string, (specs: string[]) => void>} */
const commands = {
  held(specs) {
    const chosen = new Set(specs.map(split).filter(([, version]) => /^[a-z]{2}/i.test(version)).map(([name]) => name));
    // A tag asks for what it points to now.
    const preferred = readSet("held").filter(([name]) => !chosen.has(name));
    if (preferred.length === 0) process.exit(1);
    writeManifest({ dependencies: Object.fromEntries(preferred.reverse()) });
  },
  wanted: (specs) => writeManifest({ dependencies: Object.fromEntries(specs.map(split)) }),
  npm() {
    const suits = (/** @type {string[] | undefined} */ list, /** @type {string} */ ours) =>
      !list || list.includes(ours) || (list.every((item) => item.startsWith("!")) && !list.includes("!" + ours));
    const installed = readLock("package-lock.json").filter(([location, { os, cpu }]) => location && suits(os, "linux") && suits(cpu, process.arch));
    writeSet(installed.map(([location, { name, version, integrity }]) => [name ?? location.split("node_modules/").at(-1), version, location, integrity]));
  },
  bun() {
    const suits = (/** @type {string | string[] | undefined} */ list, /** @type {string} */ ours) =>
      !list || [list].flat().some((item) => item === ours || (item.startsWith("!") && item !== "!" + ours));
    const installed = readLock("bun.lock").filter(([, [, , facts]]) => suits(facts?.os, "linux") && suits(facts?.cpu, process.arch));
    writeSet(installed.map(([location, [spec, , , integrity]]) => [...split(spec), location, integrity]));
  },
  trust: () => writeManifest({ ...require(path.resolve("package.json")), trustedDependencies: readSet("resolved").map(([name]) => name) }),
};

/** Lists the packages nearest the top first, since theirs are the versions that code gets.
 * @param {string[][]} rows name, version, location and checksum */
function writeSet(rows) {
  rows.sort((a, b) => a[2].length - b[2].length);
  fs.writeFileSync("/ctrbox/call/resolved", rows.map((row) => row.join(" ").trim() + "\n").join(""));
}

commands[process.argv[2]](process.argv.slice(3));
