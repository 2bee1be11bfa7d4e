// The installers' helper, which runs on Node.js and on Bun, in the folder of their scratch project.
//
//   manifest.js held SPEC…    depend on the versions to prefer; fail if there are none
//   manifest.js wanted SPEC…  depend on the packages that were asked for
//   manifest.js npm | bun     record the set in that installer's lock file
//   manifest.js missing       list SPEC ARCHIVE LOCATION for each package that the earlier layer lacks; fail if adding those would not give the set
"use strict";

const fs = require("node:fs");
const path = require("node:path");

/** @param {string} spec
 * @returns {[name: string, version: string]} */
function split(spec) {
  const at = spec.indexOf("@", 1);
  return at < 0 ? [spec, "*"] : [spec.slice(0, at), spec.slice(at + 1)];
}

/** Returns the names and versions to prefer. */
function readHeld() {
  const file = "/ctrbox/call/held";
  const lines = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => line.split(" ", 2));
}

/** The empty list makes Bun trust no package of its own accord, so that "bun pm trust" later runs every script.
 * @param {string[][]} dependencies */
function writeManifest(dependencies) {
  const manifest = { name: "ctrbox-packages", private: true, dependencies: Object.fromEntries(dependencies), trustedDependencies: [] };
  fs.writeFileSync("package.json", JSON.stringify(manifest));
}

/** @param {string} file
 * @returns {[location: string, entry: any][]} */
const readLock = (file) => Object.entries(require(path.resolve(file)).packages ?? {});

const ownLibc = () => (fs.readdirSync("/lib").some((name) => name.startsWith("ld-musl")) ? "musl" : "glibc");

/** @type {Record<string, (specs: string[]) => void>} */
const commands = {
  held(specs) {
    const chosen = new Set(specs.map(split).filter(([, version]) => /^[a-z]{2}/i.test(version)).map(([name]) => name));
    // A tag asks for what it points to now.
    const preferred = readHeld().filter(([name]) => !chosen.has(name));
    if (preferred.length === 0) process.exit(1);
    writeManifest(preferred);
  },
  wanted: (specs) => writeManifest(specs.map(split)),
  npm() {
    const suits = (/** @type {string[] | undefined} */ list, /** @type {string} */ ours) =>
      !list || list.includes(ours) || (list.every((item) => item.startsWith("!")) && !list.includes("!" + ours));
    const installed = readLock("package-lock.json")
      .filter(([location, { os, cpu, libc }]) => location && suits(os, "linux") && suits(cpu, process.arch) && suits(libc, ownLibc()));
    writeSet(installed.map(([location, { name, version, integrity }]) => [name ?? location.split("node_modules/").at(-1), version, location, integrity]));
  },
  bun() {
    const suits = (/** @type {string | string[] | undefined} */ list, /** @type {string} */ ours) =>
      !list || [list].flat().some((item) => item === ours || (item.startsWith("!") && item !== "!" + ours));
    const installed = readLock("bun.lock").filter(([, [, , facts]]) => suits(facts?.os, "linux") && suits(facts?.cpu, process.arch));
    writeSet(installed.map(([location, [spec, , , integrity]]) => [...split(spec), location, integrity]));
  },
  missing() {
    const archives = new Map();
    for (const line of fs.readFileSync("/ctrbox/call/resolved", "utf8").split("\n").filter(Boolean)) {
      const [name, version, key, integrity] = line.split(" ");
      // Bun's keys leave out the folders' names.
      const location = key.startsWith("node_modules/") ? key : key.replace(/(?:@[^/]+\/)?[^/]+/g, "node_modules/$&");
      const manifest = `/ctrbox/call/earlier/${location}/package.json`;
      if (fs.existsSync(manifest)) {
        const present = require(manifest);
        if (present.name !== name || present.version !== version) process.exit(1);
        continue;
      }
      const archive = `${name.replace(/^@/, "").replace("/", "-")}-${version}.tgz`;
      // A package without a checksum comes inside another. Two names can share that of an archive.
      if (!integrity || (archives.get(archive) ?? name) !== name) process.exit(1);
      archives.set(archive, name);
      console.log(`${name}@${version}`, archive, location);
    }
  },
};

/** Lists the packages nearest the top first, since theirs are the versions that code gets.
 * @param {string[][]} rows name, version, location and checksum */
function writeSet(rows) {
  rows.sort((a, b) => a[2].length - b[2].length);
  fs.writeFileSync("/ctrbox/call/resolved", rows.map((row) => row.join(" ").trim() + "\n").join(""));
}

commands[process.argv[2]](process.argv.slice(3));
