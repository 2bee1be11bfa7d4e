// How the builder drives each package manager. None gets a script, a hook or a plugin of the project: the server has left those out.
"use strict";

const { unescape } = require("node:querystring");
const { Failure, OWN, readText, write } = require("./common.js");
const locks = require("./locks.js");

/** It lies on the layer's filesystem, so that the managers can link its files where they would copy them. */
const CACHE = OWN + "/cache";
const HOME = process.env.HOME;

/** The registries of the host's scopes. */
const scopes = () => Object.fromEntries([...readText(HOME + "/.npmrc").matchAll(/^@(.+?):registry=(.*)$/gm)].map((match) => [match[1], match[2]]));

/** @param {string} lock */
function pnpmRange(lock) {
  const format = lock.match(/^lockfileVersion: ["']?([\d.]+)/m)?.[1] ?? "9";
  if (parseFloat(format) < 7) return format.startsWith("6") ? "8" : "7";
  // Three releases share a format, and differ in how they record patches and extensions.
  if (/^packageExtensionsChecksum: [0-9a-f]{32}$|^ {4}hash: \w{26}$/m.test(lock)) return "9";
  return /^---$|^patchedDependencies:\n.*: \w{64}$/m.test(lock) ? "11" : "10";
}

/** Yarn's exec: protocol runs a file of the project. Escapes could disguise it.
 * @param {string} text a manifest or a lock file */
function refuseGenerators(text) {
  for (let decoded = text, before = ""; decoded !== before; before = decoded, decoded = unescape(decoded)) {
    const found = decoded.match(/[^\s"]*["@:]exec:[^\s"]+|\\(?:x|u(?!003[ce]|0026)|U|\r?\n)/);
    if (found) throw new Failure(`The builder runs none of the project's code, so it cannot install ${found[0]}. Depend on a released version or a folder.`);
  }
}

const pnpmInstall = ["install", "--ignore-pnpmfile", "--reporter=append-only"];
const yarnInstall = ["install", "--non-interactive", "--no-progress", "--silent", "--ignore-engines"];
const bunInstall = ["install", "--no-progress", "--no-summary"];

/** @type {Record<Plan["kind"], Manager>} */
const managers = {
  npm: {
    lock: "package-lock.json",
    release: () => ["npm", "*"],
    read: locks.npm,
    resolve: ["install", "--package-lock-only", "--ignore-scripts"],
    fetch: ["ci", "--ignore-scripts"],
    build: ["ci", "--offline"],
    stale: /are in sync/,
  },
  pnpm: {
    lock: "pnpm-lock.yaml",
    release: (lock) => ["pnpm", pnpmRange(lock)],
    read: locks.pnpm,
    // A first document locks pnpm itself and its plugins.
    adapt: (lock) => lock.split(/^---\r?\n/m).slice(-1)[0].replace(/^pnpmfileChecksum:.*\r?\n/m, ""),
    configure(registry, plan) {
      const settings = {
        registry, store_dir: CACHE + "/pnpm", cache_dir: CACHE + "/pnpm-metadata", update_notifier: "false", side_effects_cache: "false", fetch_retries: "1",
        strict_dep_builds: "false", minimum_release_age: "0", enable_global_virtual_store: "false", extend_node_path: "false",
        ...(plan.buildsAll && { dangerously_allow_all_builds: "true" }),
      };
      // The prefix changed with pnpm 11.
      return Object.fromEntries(Object.entries(settings).flatMap(([name, value]) => [["npm_config_" + name, value], ["pnpm_config_" + name, value]]));
    },
    resolve: [...pnpmInstall, "--lockfile-only", "--ignore-scripts"],
    fetch: [...pnpmInstall, "--frozen-lockfile", "--ignore-scripts"],
    build: [...pnpmInstall, "--frozen-lockfile", "--offline"],
    stale: /OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|LOCKFILE_MISSING_DEPENDENCY/,
  },
  // Its --frozen-lockfile overlooks a workspace's members.
  yarn: {
    lock: "yarn.lock",
    release: () => ["yarn", "1"],
    read: locks.yarn,
    configure: (registry) => ({ YARN_REGISTRY: registry, YARN_CACHE_FOLDER: CACHE + "/yarn", YARN_DISABLE_SELF_UPDATE_CHECK: "true" }),
    resolve: [...yarnInstall, "--ignore-scripts"],
    fetch: [...yarnInstall, "--ignore-scripts"],
    build: [...yarnInstall, "--offline"],
  },
  // Its --immutable also refuses the new checksum of a folder, of which the builder has only the manifest.
  berry: {
    lock: "yarn.lock",
    release: (lock) => ["@yarnpkg/cli-dist", /^__metadata:\s+version: [1-6]\b/m.test(lock) ? "3" : "4"],
    read: locks.berry,
    adapt: (lock) => lock.replace(/::__archiveUrl=[^"&]*/g, "").replace(/^( {2}resolution: ".*@file:.*\n(?: {2}.*\n)*?) {2}checksum: .*\n/gm, "$1"),
    configure(registry) {
      const own = Object.entries(scopes());
      write(HOME + "/.yarnrc.yml", JSON.stringify({
        npmRegistryServer: registry, npmScopes: Object.fromEntries(own.map(([scope, url]) => [scope, { npmRegistryServer: url }])),
        httpProxy: process.env.HTTP_PROXY, httpsProxy: process.env.HTTPS_PROXY, unsafeHttpWhitelist: ["*"], httpRetry: 1,
        globalFolder: CACHE + "/berry", enableGlobalCache: true, enableInlineBuilds: true, enableProgressBars: false,
      }));
      return { ...berryEnv, YARN_ENABLE_IMMUTABLE_INSTALLS: "false" };
    },
    resolve: ["install", "--mode=update-lockfile"],
    fetch: ["install", "--mode=skip-build"],
    build: ["install"],
  },
  bun: {
    lock: "bun.lock",
    // The baseline build also runs where there is no AVX2.
    release: () => [process.arch === "arm64" ? "@oven/bun-linux-aarch64" : "@oven/bun-linux-x64-baseline", "1"],
    read: locks.bun,
    configure: (registry) => ({ BUN_CONFIG_REGISTRY: registry, BUN_INSTALL_CACHE_DIR: CACHE + "/bun", DO_NOT_TRACK: "1" }),
    resolve: [...bunInstall, "--lockfile-only", "--save-text-lockfile", "--ignore-scripts"],
    fetch: [...bunInstall, "--frozen-lockfile", "--ignore-scripts"],
    build: [...bunInstall, "--frozen-lockfile"],
    stale: /lockfile had changes/,
  },
};

/** Plug'n'Play would need files in the project's own folder, so Yarn makes node_modules, in the builder and in the session. */
const berryEnv = {
  YARN_NODE_LINKER: "node-modules", YARN_INSTALL_STATE_PATH: OWN + "/install-state.gz", YARN_IGNORE_PATH: "1", YARN_ENABLE_TELEMETRY: "0",
};

/** The variables with which each manager runs in the session: it must neither fetch another release of itself, nor install before a script.
 * @type {Record<string, Record<string, string>>} */
const sessionEnv = {
  pnpm: { pnpm_config_verify_deps_before_run: "false", pnpm_config_pm_on_fail: "ignore", pnpm_config_enable_global_virtual_store: "false" },
  yarn: { YARN_IGNORE_ENGINES: "true", YARN_DISABLE_SELF_UPDATE_CHECK: "true" },
  berry: berryEnv,
};

module.exports = { CACHE, managers, refuseGenerators, scopes, sessionEnv };
