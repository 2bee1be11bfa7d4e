// The builder's copy of the project: what stands in for the project's files, what has been installed, and how that becomes the layer.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { LAYER, OWN, PLAN, PRISTINE, PROJECT_LINK, TOOLS, TREE, link, list, readJSON, readText, remove, write } = require("./common.js");
const { CACHE, sessionEnv } = require("./managers.js");
const { run } = require("./tools.js");

/** A file in each of the project's folders that holds the folder's name. It shows where a manager has copied one. */
const MARK = "ctrbox-folder";

/** @param {Selection} plan */
const foldersOf = (plan) => [...plan.members, ...plan.linked ?? []];

/** Adds the marks, and a stand-in for each of the project's commands: the managers link only those that exist.
 * @param {Selection} plan */
function addStandIns(plan) {
  for (const folder of foldersOf(plan)) {
    write(path.join(TREE, folder, MARK), folder);
    const { bin } = readJSON(path.join(TREE, folder, "package.json"));
    for (const command of typeof bin === "string" ? [bin] : Object.values(bin ?? {})) {
      const file = path.join(TREE, folder, path.join("/", command));
      if (!fs.existsSync(file)) write(file, `#!/usr/bin/env ${/\.(?:ba)?sh$/.test(file) ? "bash" : "node"}\n`, 0o755);
    }
  }
}

/** Returns the names of the packages in a node_modules.
 * @param {string} modules */
const namesIn = (modules) =>
  list(modules).flatMap((name) => (name[0] === "@" ? list(`${modules}/${name}`).map((rest) => `${name}/${rest}`) : name[0] === "." ? [] : [name]));

/** Returns the folder of every package below a folder, following no link.
 * @param {string} folder
 * @returns {string[]} */
function packagesBelow(folder) {
  const modules = path.join(folder, "node_modules");
  const stores = [".pnpm", ".bun"].flatMap((store) => list(`${modules}/${store}`).map((name) => `${modules}/${store}/${name}`));
  const own = namesIn(modules).map((name) => `${modules}/${name}`).filter((one) => fs.lstatSync(one).isDirectory());
  return [...own, ...[...own, ...stores].flatMap(packagesBelow)];
}

/** @param {Selection} plan */
const installed = (plan) => foldersOf(plan).flatMap((folder) => packagesBelow(path.join(TREE, folder)));

/** @param {string} folder */
const isCopy = (folder) => fs.existsSync(path.join(folder, MARK));

/** @param {string} text */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Puts a command on the session's PATH, unless the name is taken. pnpm's commands would not work through a link.
 * @param {string} name
 * @param {string[]} lines */
function addCommand(name, ...lines) {
  const file = `${LAYER}/bin/${name}`;
  if (!fs.existsSync(file) && name !== "node") write(file, ["#!/bin/sh", ...lines, ""].join("\n"), 0o755);
}

/** Lets code and commands outside the project find its packages, as the very files that the project's own code gets.
 * @param {Plan} plan */
function expose(plan) {
  const settings = Object.entries(sessionEnv[plan.kind] ?? {}).map(([name, value]) => `export ${name}=${value}`);
  for (const name of list(TOOLS)) {
    addCommand(name, ...(/^np[mx]$/.test(name) ? [] : settings), `exec sh ${__dirname}/manager.sh ${quoted(`${TOOLS}/${name}`)} "$@"`);
  }
  for (const folder of plan.members) {
    const modules = path.join(folder, "node_modules");
    for (const name of namesIn(path.join(TREE, modules))) link(path.join(PROJECT_LINK, modules, name), `${LAYER}/node_modules/${name}`);
    for (const name of list(path.join(TREE, modules, ".bin"))) addCommand(name, `exec ${quoted(path.join(PROJECT_LINK, modules, ".bin", name))} "$@"`);
  }
  for (const folder of plan.members) {
    const { name } = readJSON(path.join(TREE, folder, "package.json"));
    if (/^(?:@[\w.-]+\/)?\w[\w.-]*$/.test(name ?? "")) link(path.join(PROJECT_LINK, folder), `${LAYER}/node_modules/${name}`);
  }
  for (const name of list(LAYER + "/node_modules/.bin")) addCommand(name, `exec ${quoted(`${LAYER}/node_modules/.bin/${name}`)} "$@"`);
  // npx looks there.
  for (const name of list(LAYER + "/bin")) if (!list(TOOLS).includes(name)) link(`${LAYER}/bin/${name}`, `${LAYER}/node_modules/.bin/${name}`);
}

/** @param {Plan} plan
 * @param {string} registry */
function finish(plan, registry) {
  plan.copies = installed(plan).filter(isCopy).map((copy) => [path.relative(TREE, copy), readText(path.join(copy, MARK))]);
  for (const [copy] of plan.copies) remove(path.join(TREE, copy, MARK));
  // No file may name the host's registry.
  for (const name of ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"]) remove(`${TREE}/${name}`);
  for (const name of [CACHE, TREE + "/node_modules/.package-lock.json", OWN + "/tool/node_modules/.package-lock.json"]) remove(name);
  for (const file of [".yarn-integrity", ".modules.yaml", ".pnpm/lock.yaml"].map((name) => `${TREE}/node_modules/${name}`)) {
    if (fs.existsSync(file)) write(file, readText(file).replaceAll(registry, "https://registry.invalid/"));
  }
  const covered = foldersOf(plan).map((folder) => path.join(folder, "node_modules"))
    .filter((modules, i) => i < plan.members.length || fs.existsSync(path.join(TREE, modules)));
  // Not every project has git ignore node_modules.
  for (const modules of covered.map((one) => path.join(TREE, one))) {
    fs.mkdirSync(modules, { recursive: true });
    if (list(modules).length > 0) write(modules + "/.gitignore", "*\n");
  }
  write(LAYER + "/covers/js", covered.map((modules) => `${path.relative(LAYER, TREE)}/${modules}\t${modules}\n`).join(""));
  run(OWN, "cp", "-al", TREE, PRISTINE);
  expose(plan);
  write(PLAN, JSON.stringify(plan));
}

module.exports = { addStandIns, finish, foldersOf, installed, isCopy, packagesBelow };
