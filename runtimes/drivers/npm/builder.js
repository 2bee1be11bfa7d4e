// The builder's phases for a JavaScript project. docs/languages.md describes them.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const common = require("./common.js");
const { Failure, OWN, PLAN, TOOLS, TREE, dependenciesOf, digestOf, fromNpm, inImage, readJSON, readText, remove, split, write } = common;
const extras = require("./extras.js");
const { mapRegistries } = require("./locks.js");
const { managers, refuseGenerators, scopes } = require("./managers.js");
const { SCRATCH, checkSource, fetchManager, prepare, run } = require("./tools.js");
const tree = require("./tree.js");

const RESOLVED = SCRATCH + "/resolved";

/** A line of the resolved set. A manifest may hold any text in place of a name.
 * @param {Locked} one */
const lineOf = ({ name, version }, mark = "") => [name, version || "0", mark].map((word) => String(word).replace(/[^!-~]/g, "_")).join(" ") + "\n";

/** Reads the server's selection, and makes the copy of the project in which the manager will install.
 * @returns {Plan} */
function makePlan() {
  fs.cpSync(SCRATCH + "/project", TREE, { recursive: true });
  /** @type {Selection} */
  const selection = readJSON(TREE + "/.ctrbox.json");
  const lock = selection.lock && readText(`${TREE}/${selection.lock}`);
  const berry = lock.trim() ? /^"?__metadata"?:/m.test(lock) : selection.version ? !/^\D*[01]\b/.test(selection.version) : fs.existsSync(TREE + "/.yarnrc.yml");
  const kind = selection.manager === "yarn" && berry ? "berry" : selection.manager;
  // Yarn 2 lacks the options that the builder needs, and 3 reads its lock files.
  const fits = selection.manager !== "yarn" || (berry ? /^\D*[3-9]/ : /^\D*1\b/).test(selection.version);
  const settings = ["package.json", ".npmrc", "pnpm-workspace.yaml"].map((name) => readText(`${TREE}/${name}`)).join();
  tree.addStandIns(selection);
  return {
    notes: [], ...selection, kind, version: fits ? selection.version : "", lockDigest: digestOf(`${TREE}/${selection.lock}`),
    buildsAll: !selection.version && !/built-?dependencies|allow-?builds/i.test(settings),
  };
}

/** Runs the project's package manager.
 * @param {Plan} plan
 * @param {string} registry
 * @param {string[]} args */
function manage(plan, registry, args) {
  const manager = managers[plan.kind];
  const env = Object.entries(manager.configure?.(registry, plan) ?? {}).map((pair) => pair.join("="));
  try {
    run(TREE, "env", ...env, `PATH=${TOOLS}:${process.env.PATH}`, plan.manager, ...args);
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    // npm ends with its usage.
    throw manager.stale?.test(message) ? outOfDate(plan, message.split(/^.*Clean install a project/m)[0].trim()) : error;
  }
}

/** @param {Plan} plan
 * @param {string} reason */
const outOfDate = (plan, reason) => new Failure(`${reason}\n${plan.lock} is out of date. Run \`${plan.manager} install\` outside the sandbox; ` +
  `or undo the change to package.json, and name the new packages in packages; or delete ${plan.lock} to get the newest versions.`);

/** @param {Plan} plan */
const lockFile = (plan) => `${TREE}/${plan.lock && plan.lock !== "bun.lockb" ? plan.lock : managers[plan.kind].lock}`;

/** @param {Plan} plan */
const readLock = (plan) => (readText(lockFile(plan)) ? managers[plan.kind].read(readText(lockFile(plan))) : []);

/** Returns the dependencies that the manifests take from git or a URL.
 * @param {Plan} plan
 * @returns {Locked[]} */
function namedSources(plan) {
  const parse = fromNpm("npm-package-arg");
  return tree.foldersOf(plan).flatMap((folder) => Object.entries(dependenciesOf(path.join(TREE, folder)))).flatMap(([name, source]) => {
    try {
      return ["git", "remote"].includes(parse.resolve(name, source).type) ? [{ name, version: "0", source }] : [];
    } catch {
      return []; // A protocol that npm lacks.
    }
  });
}

/** @param {string} registry
 * @param {string[]} specs */
function resolve(registry, specs) {
  const plan = makePlan(), manager = managers[plan.kind], named = namedSources(plan), own = scopes();
  const registryOf = (/** @type {string} */ name) => (own[name.match(/^@([^/]+)/)?.[1] ?? ""] ?? registry).replace(/\/*$/, "/");
  if (plan.kind === "berry") {
    const manifests = tree.foldersOf(plan).map((folder) => path.join(folder, "package.json"));
    for (const name of [...manifests, ".yarnrc.yml", "yarn.lock"]) refuseGenerators(readText(path.join(TREE, name)));
  }
  for (const dependency of named) checkSource(dependency, plan);
  const tool = fetchManager(plan, manager.release(readText(lockFile(plan))));
  if (!plan.lock) {
    manage(plan, registry, manager.resolve);
  } else if (plan.lock === "bun.lockb") {
    manage(plan, registry, [...manager.resolve, "--frozen-lockfile"]);
    remove(TREE + "/bun.lockb");
  }
  const lock = readText(lockFile(plan));
  if (lock && plan.lock) write(lockFile(plan), mapRegistries(manager.adapt?.(lock) ?? lock, registryOf, named.map((one) => one.source ?? "")));
  const locked = readLock(plan);
  for (const one of locked) if (one.source && !one.source.startsWith(registryOf(one.name))) checkSource(one, plan);
  write(RESOLVED, [...tool, ...locked, ...extras.resolve(specs, locked)].map((one) => lineOf(one)).join(""));
  write(SCRATCH + "/notes", plan.notes?.join("\n") ?? "");
  write(PLAN, JSON.stringify(plan));
}

/** @param {string} folder
 * @returns {any} */
function manifestOf(folder) {
  try {
    return readJSON(folder + "/package.json");
  } catch {
    return {};
  }
}

/** Installs with no scripts, and adds to the resolved set what is in fact there.
 * @param {string} registry
 * @param {string[]} specs */
function fetch(registry, specs) {
  /** @type {Plan} */
  const plan = readJSON(PLAN), known = new Set(readLock(plan).map((one) => lineOf(one)));
  // With nothing to lock, some managers write no file.
  if (fs.existsSync(lockFile(plan))) manage(plan, registry, managers[plan.kind].fetch);
  const added = readLock(plan).filter((one) => !known.has(lineOf(one)));
  if (added.length > 0) throw outOfDate(plan, `It lacks ${added.slice(0, 10).map((one) => `${one.name} ${one.version}`).join(", ")}.`);
  extras.fetch();
  const wanted = plan.members.flatMap((member) => Object.keys(dependenciesOf(path.join(TREE, member))).map((name) => [path.join(TREE, member), name]));
  const direct = [...wanted, ...specs.map((spec) => [extras.FOLDER, split(spec)[0]])]
    .map(([folder, name]) => [folder, TREE].map((from) => path.join(from, "node_modules", name)).find((one) => fs.existsSync(one)) ?? "");
  /** @param {string[]} folders
   * @param {string} mark */
  const lines = (folders, mark) => folders.filter((one) => one && !tree.isCopy(one)).map(manifestOf).filter((one) => one.name).map((one) => lineOf(one, mark));
  fs.appendFileSync(RESOLVED, [...lines(direct, "direct"), ...lines([...tree.installed(plan), ...tree.packagesBelow(extras.FOLDER)], "")].join(""));
}

/** @param {string} folder */
const hasScript = (folder) =>
  fs.existsSync(folder + "/binding.gyp") || ["preinstall", "install", "postinstall"].some((name) => manifestOf(folder).scripts?.[name]);

/** Installs again from the cache, so that the manager itself decides whose scripts run, in what order, and which may fail.
 * @param {string} registry */
function build(registry) {
  /** @type {Plan} */
  const plan = readJSON(PLAN);
  Object.assign(process.env, common.gypEnv());
  try {
    if (tree.installed(plan).some(hasScript)) {
      for (const folder of tree.foldersOf(plan)) remove(path.join(TREE, folder, "node_modules"));
      remove(OWN + "/install-state.gz");
      manage(plan, registry, managers[plan.kind].build);
    }
    extras.build();
  } catch (error) {
    throw new Failure(`${/** @type {Error} */ (error).message}\nA dependency's install script failed; these run with no network. If it lacks a library or a ` +
      "tool, install that with apt first. To run no such script, put ignore-scripts=true in .npmrc, or enableScripts: false in .yarnrc.yml.");
  }
  tree.finish(plan, registry);
}

/** Asks for a tiny package, whose index and archive show where the registry keeps both. */
const locate = () => run(SCRATCH, inImage("npm"), "cache", "add", "ms@2.1.3");

/** @type {Record<string, (registry: string, specs: string[]) => void>} */
const phases = { locate, resolve, fetch, build };
common.runMain(() => phases[process.argv[2]](prepare(), process.argv.slice(3)));
