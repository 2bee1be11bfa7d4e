// The packages beside a project. They have a tree of their own in the layer's node_modules, which Node.js searches after the project's.
"use strict";

const fs = require("node:fs");
const { Failure, LAYER, TREE, dependenciesOf, fromNpm, readJSON, readText, remove, split, write } = require("./common.js");
const locks = require("./locks.js");
const { SCRATCH, run } = require("./tools.js");

const FOLDER = SCRATCH + "/extras";
/** Only the named packages lie at the top, and their peers are the project's own where it has them. */
const OPTIONS = ["--install-strategy=shallow", "--legacy-peer-deps", "--allow-git=none"];

/** @param {string[]} specs
 * @param {Locked[]} locked the project's packages
 * @returns {Locked[]} */
function resolve(specs, locked) {
  const semver = fromNpm("semver"), direct = dependenciesOf(TREE);
  const held = readText(SCRATCH + "/held").split("\n").map((line) => line.split(" "));
  /** @type {Record<string, string>} */
  const dependencies = {};
  for (const [name, range] of specs.map(split)) {
    const versions = locked.filter((one) => one.name === name).map((one) => one.version);
    if (!Object.hasOwn(direct, name)) {
      dependencies[name] = held.find(([other, version]) => other === name && semver.satisfies(version, range))?.[1] ?? (range || "*");
    } else if (range && !semver.maxSatisfying(versions, range)) {
      throw new Failure(`The project has ${name} ${versions.join(" and ")}, so ${name}@${range} cannot be added. Change package.json and its lock file.`);
    }
  }
  for (let count = 0; count < Object.keys(dependencies).length;) {
    count = Object.keys(dependencies).length;
    write(FOLDER + "/package.json", JSON.stringify({ dependencies }));
    run(FOLDER, "npm", "install", "--package-lock-only", "--ignore-scripts", ...OPTIONS);
    const { packages } = readJSON(FOLDER + "/package-lock.json");
    for (const { peerDependencies = {}, peerDependenciesMeta = {} } of Object.values(packages)) {
      for (const [name, range] of Object.entries(peerDependencies)) {
        if (!Object.hasOwn(direct, name) && !peerDependenciesMeta[name]?.optional) dependencies[name] ??= range;
      }
    }
  }
  return fs.existsSync(FOLDER) ? locks.npm(readText(FOLDER + "/package-lock.json")) : [];
}

function fetch() {
  if (fs.existsSync(FOLDER)) run(FOLDER, "npm", "ci", "--ignore-scripts", ...OPTIONS);
}

function build() {
  if (!fs.existsSync(FOLDER)) return;
  run(FOLDER, "mv", "node_modules", "package.json", LAYER);
  run(LAYER, "npm", "rebuild", "--offline");
  for (const name of ["package.json", "node_modules/.package-lock.json"]) remove(`${LAYER}/${name}`);
}

module.exports = { FOLDER, build, fetch, resolve };
