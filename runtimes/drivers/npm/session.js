// What runs in the session: the setup phase, and a package manager's request to install the project. Both check the project's
// node_modules against the layer, and then run the project's own lifecycle scripts.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { isDeepStrictEqual, parseArgs } = require("node:util");
const common = require("./common.js");
const { Failure, PLAN, PRISTINE, PROJECT_LINK, dependenciesOf, digestOf, fromNpm, list, readJSON, readText, remove } = common;

/** The exit code that leaves a command to the real package manager. */
const NOT_OURS = 75;
/** @type {Plan} */
const plan = readJSON(PLAN);

/** Copies what a tree has lost. "top" looks no deeper than its first level, and "exact" also undoes every other change.
 * @param {string} from
 * @param {string} to
 * @param {"top" | "missing" | "exact"} how */
function restore(from, to, how) {
  const names = new Set(list(from));
  if (how === "exact") for (const name of list(to)) if (!names.has(name)) remove(`${to}/${name}`);
  for (const name of names) {
    const [source, target] = [`${from}/${name}`, `${to}/${name}`];
    const [wanted, found] = [fs.lstatSync(source), fs.lstatSync(target, { throwIfNoEntry: false })];
    if (wanted.isDirectory() && found?.isDirectory()) {
      if (how !== "top") restore(source, target, how);
    } else if (!found || (how === "exact" && (wanted.size !== found.size || Math.abs(wanted.mtimeMs - found.mtimeMs) > 2))) {
      remove(target);
      fs.cpSync(source, target, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
    }
  }
}

/** Fills the manager's copies of the project's folders, of which the builder had only the manifests.
 * @param {string} project */
function fillCopies(project) {
  for (const [copy, folder] of plan.copies ?? []) {
    for (const name of list(path.join(project, folder)).filter((one) => one !== ".git" && one !== "node_modules")) {
      const filter = (/** @type {string} */ file) => path.basename(file) !== "node_modules";
      remove(path.join(project, copy, name));
      fs.cpSync(path.join(project, folder, name), path.join(project, copy, name), { recursive: true, verbatimSymlinks: true, filter });
    }
  }
}

/** Returns the members, each after those that it depends on, and the root last.
 * @param {string} project */
function inOrder(project) {
  const byName = new Map(plan.members.map((member) => [readJSON(path.join(PRISTINE, member, "package.json")).name, member]));
  const seen = new Set(["."]);
  /** @param {string | undefined} member
   * @returns {string[]} */
  function visit(member) {
    if (!member || seen.has(member)) return [];
    seen.add(member);
    return [...Object.keys(dependenciesOf(path.join(PRISTINE, member))).flatMap((name) => visit(byName.get(name))), member];
  }
  return [...plan.members.flatMap(visit), "."].map((member) => path.join(project, member));
}

/** Runs the scripts that the project's manager would run after an install.
 * @param {string} project
 * @param {number} output the descriptor for their standard output */
async function runScripts(project, output) {
  if (/^\s*ignore-scripts\s*=\s*true/m.test(readText(project + "/.npmrc"))) return;
  const later = { npm: ["prepublish", "preprepare", "prepare", "postprepare"], yarn: ["prepublish", "prepare"], berry: [] }[String(plan.kind)];
  const env = {
    ...common.gypEnv(), CTRBOX_INSTALLING: "1", INIT_CWD: project, npm_config_user_agent: `${plan.manager}/${plan.version || "0.0.0"}`,
    npm_execpath: fs.realpathSync(`${common.TOOLS}/${plan.manager}`),
    // Git hooks would outlast the sandbox in a mounted folder, and run on the host.
    HUSKY: "0", SKIP_INSTALL_SIMPLE_GIT_HOOKS: "1", CI: process.env.CI ?? "true",
  };
  for (const folder of inOrder(project)) {
    const { scripts = {}, gypfile, ...manifest } = readJSON(folder + "/package.json");
    if (!scripts.install && !scripts.preinstall && gypfile !== false && fs.existsSync(folder + "/binding.gyp")) scripts.install = "node-gyp rebuild";
    for (const event of ["preinstall", "install", "postinstall", ...later ?? ["preprepare", "prepare", "postprepare"]]) {
      // only-allow would be fetched, just to check the manager's name.
      if (!scripts[event] || /^npx (?:-\S+ )*only-allow \w+$/.test(scripts[event])) continue;
      await fromNpm("@npmcli/run-script")({ event, path: folder, pkg: { ...manifest, scripts }, env, stdio: ["ignore", output, 2] }).catch(() => {
        throw new Failure(`The ${event} script of ${folder}/package.json failed: ${scripts[event]}`);
      });
    }
  }
}

/** @param {string} project
 * @param {"top" | "missing" | "exact"} how */
function restoreAll(project, how) {
  for (const folder of [...plan.members, ...plan.linked ?? []]) {
    const modules = path.join(folder, "node_modules");
    if (fs.existsSync(path.join(PRISTINE, modules))) restore(path.join(PRISTINE, modules), path.join(project, modules), how);
  }
  fillCopies(project);
}

/** Returns a file that no longer asks for what is installed, if there is one.
 * @param {string} project */
function changedFile(project) {
  const fields = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "overrides", "resolutions", "workspaces"];
  if (plan.lock && digestOf(path.join(project, plan.lock)) !== plan.lockDigest) return plan.lock;
  return plan.members.map((member) => path.join(member, "package.json")).find((name) => {
    const [now, then] = [project, PRISTINE].map((root) => readJSON(path.join(root, name)));
    return fields.some((field) => !isDeepStrictEqual(now[field], then[field]));
  });
}

/** @param {string} command
 * @param {string[]} args */
async function install(command, args) {
  const text = /** @type {const} */ ({ type: "string" });
  const options = { prefix: text, cwd: text, dir: { ...text, short: "C" }, filter: { ...text, short: "F" }, omit: text, include: text };
  Object.assign(options, { loglevel: text, reporter: text, workspace: text, mode: text });
  const { values, positionals: [verb = "install", ...packages] } = parseArgs({ args, options, strict: false });
  const others = ["g", "global", "h", "help", "v", "version", "dry-run", "lockfile-only", "package-lock-only"];
  const project = fs.existsSync(PROJECT_LINK) ? fs.realpathSync(PROJECT_LINK) : "";
  let folder = path.resolve(String(values.prefix ?? values.cwd ?? values.dir ?? "."));
  while (folder !== "/" && !fs.existsSync(folder + "/package.json")) folder = path.dirname(folder);
  const isOurs = project && plan.members.some((member) => path.join(project, member) === folder) && !/x$/.test(command) &&
    ["install", "i", "ci", "clean-install"].includes(verb) && packages.length === 0 && !others.some((name) => name in values);
  const changed = isOurs && changedFile(project);
  // With a proxy, the manager may reach a registry itself.
  if (!isOurs || (changed && process.env.HTTPS_PROXY)) process.exit(NOT_OURS);
  if (changed) {
    throw new Failure(`${changed} has changed since the project was installed, and the sandbox has no network. ` +
      `Call sandbox_install with {"session": …, "project": ${JSON.stringify(path.relative("/workspace", project) || ".")}}.`);
  }
  if (process.env.CTRBOX_INSTALLING) return;
  restoreAll(project, verb.startsWith("c") || values.force ? "exact" : "missing");
  if (!values["ignore-scripts"]) await runScripts(project, 1);
  console.log("up to date: node_modules has what sandbox_install installed, development dependencies included");
}

/** @param {string} project */
async function setUp(project) {
  remove(PROJECT_LINK);
  common.link(project, PROJECT_LINK);
  restoreAll(project, "top");
  // Standard output is for notes.
  await runScripts(project, 2);
}

const [, , action, subject, ...rest] = process.argv;
common.runMain(() => (action === "setup" ? setUp(subject) : install(subject, rest)));
