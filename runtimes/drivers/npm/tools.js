// Runs programs in the builder, and fetches the project's package manager.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { Failure, OWN, TOOLS, fromNpm, inImage, link, readJSON, readText, write } = require("./common.js");
const { CACHE } = require("./managers.js");

const SCRATCH = "/ctrbox/call";

/** These packages' scripts would fail for want of a network. Each can do without its download. */
const skipDownloads = {
  CYPRESS_INSTALL_BINARY: "0", PUPPETEER_SKIP_DOWNLOAD: "true", PUPPETEER_SKIP_CHROMIUM_DOWNLOAD: "true", PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD: "1",
  ELECTRON_SKIP_BINARY_DOWNLOAD: "1", CHROMEDRIVER_SKIP_DOWNLOAD: "true", SENTRYCLI_SKIP_DOWNLOAD: "1",
};

/** Sets the variables that every manager heeds, and returns the host's registry. The offline phase gets the settings that the others had. */
function prepare() {
  Object.assign(process.env, skipDownloads, {
    npm_config_cache: CACHE + "/npm", npm_config_audit: "false", npm_config_fund: "false", npm_config_update_notifier: "false",
    npm_config_loglevel: "error", npm_config_logs_max: "0", npm_config_fetch_retries: "1", npm_config_fetch_retry_mintimeout: "500",
    NO_COLOR: "1", GIT_TERMINAL_PROMPT: "0",
  });
  const saved = SCRATCH + "/registry";
  if (!fs.existsSync(saved)) {
    write(process.env.HOME + "/.npmrc", readText(process.env.npm_config_userconfig ?? ""));
    // The proxy carries no SSH.
    write(process.env.HOME + "/.gitconfig", '[url "https://"]\ninsteadOf = ssh://git@\ninsteadOf = git://\n');
    write(saved, (process.env.npm_config_registry ?? run(SCRATCH, "npm", "config", "get", "registry")).trim().replace(/\/*$/, "/"));
  }
  return (process.env.npm_config_registry = readText(saved));
}

/** Returns a program's output, which is the Failure's message if it fails.
 * @param {string} cwd
 * @param {string} command
 * @param {string[]} args */
function run(cwd, command, ...args) {
  const ran = spawnSync(command, args, { cwd, encoding: "utf8", maxBuffer: 1 << 28, stdio: ["ignore", "pipe", "pipe"] });
  if (ran.status !== 0) throw new Failure(`${ran.stdout ?? ""}${ran.stderr ?? ""}${ran.signal ?? ran.error?.message ?? ""}`.trim());
  return ran.stdout;
}

/** Puts a manager's commands in TOOLS. It returns the package that it has fetched for that, unless the image's own command serves.
 * @param {Plan} plan
 * @param {[name: string, range: string]} release
 * @returns {Locked[]} */
function fetchManager(plan, [name, range]) {
  const folder = OWN + "/tool", installed = path.join(folder, "node_modules", name), own = inImage(plan.manager);
  const fetched = [];
  if (plan.version || !own || !["npm", "bun"].includes(plan.kind)) {
    write(folder + "/package.json", "{}");
    const install = (/** @type {string} */ wanted) => run(folder, "npm", "install", "--ignore-scripts", "--no-package-lock", `${name}@${wanted}`);
    try {
      install(plan.version || range);
    } catch (error) {
      // The registry lacks some of Yarn's releases.
      if (!plan.version || !/ETARGET/.test(String(error))) throw error;
      install(range);
      plan.notes?.push(`The registry has no ${plan.manager} ${plan.version}, so ${readJSON(installed + "/package.json").version} stands in.`);
    }
    fetched.push({ name, version: readJSON(installed + "/package.json").version });
    // From release 12, pnpm's own install script would do this.
    const native = `${folder}/node_modules/@pnpm/exe.linux-${process.arch}/pnpm`;
    if (fs.existsSync(native)) fs.renameSync(native, installed + "/pnpm");
  }
  if (plan.kind === "bun") for (const command of ["bun", "bunx"]) link(fetched.length > 0 ? installed + "/bin/bun" : own, `${TOOLS}/${command}`);
  link(inImage("npm"), TOOLS + "/npm");
  return fetched;
}

/** Asks for a dependency that no registry supplies, so that a refusal comes early and with its name.
 * @param {Locked} dependency
 * @param {Plan} plan */
function checkSource({ name, source = "" }, plan) {
  const spec = fromNpm("npm-package-arg")(source.replace(/^git@([^:]+):/, "git+ssh://git@$1/").replace(/^(https?:.*\.git(?:#|$))/, "git+$1"));
  const url = new URL((spec.hosted?.https() ?? spec.fetchSpec).replace(/^git\+/, "").replace(/^(?:ssh|git):/, "https:"));
  url.username = url.password = url.hash = "";
  const address = spec.type === "git" ? url + "/info/refs?service=git-upload-pack" : url.href;
  const status = spawnSync("curl", ["-sIgm30", "--noproxy", "", "-o/dev/null", "-w%{http_code}", "--", address], { encoding: "utf8" }).stdout;
  if (["000", "403"].includes(status)) throw new Failure(`${name} comes from ${url.origin}${url.pathname}, which cannot be reached.`);
  if (spec.type === "git" && plan.manager === "yarn") {
    throw new Failure(`${name} comes from git, and Yarn would run its code while there is a network. Depend on a released version, an archive or a folder.`);
  }
}

module.exports = { SCRATCH, checkSource, fetchManager, prepare, run };
