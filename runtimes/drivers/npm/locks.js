// Lists the packages in each kind of lock file, as its manager writes it. A file that is spelt otherwise can hide one from these readers,
// so the fetch phase lists the installed packages as well.
"use strict";

const { unescape } = require("node:querystring");
const { split } = require("./common.js");

const REMOTE = /^(?:https?:|git[+:@]|ssh:|github:|gitlab:|bitbucket:)/;
const LOCAL = /^(?:workspace|link|portal|file|root):/;
/** Every registry keeps a package's archive at BASE/NAME/-/NAME-VERSION.tgz. Some repeat the scope. */
const ARCHIVE = /https?:\/\/[^\s"',]+?\/((?:(?:@|%40)[\w.~-]+(?:\/|%2f))?([\w.~-]+))\/-\/(?:@[\w.~-]+\/)?(\2-\d[\w.+-]*\.tgz)/gi;

/** Points each archive of any registry at the host's. A URL that a manifest itself names stays as it is.
 * @param {string} lock
 * @param {(name: string) => string} registryOf
 * @param {string[]} specs */
const mapRegistries = (lock, registryOf, specs) =>
  lock.replace(ARCHIVE, (url, name, _, file) =>
    (specs.some((spec) => spec.startsWith(url)) ? url : `${registryOf(unescape(name))}${unescape(name)}/-/${file}`));

/** @param {string} name
 * @param {string} version
 * @param {string} [origin] where it comes from, in any form
 * @returns {Locked[]} */
function entry(name, version, origin = "") {
  if (LOCAL.test(origin) || LOCAL.test(version)) return [];
  return [{ name, version: REMOTE.test(version) ? "0" : version, source: [origin, version].find((text) => REMOTE.test(text)) }];
}

/** @param {string} lock
 * @returns {Locked[]} */
function npm(lock) {
  const { packages, dependencies } = JSON.parse(lock);
  /** The first format nests its entries, and has an alias in place of the version.
   * @param {Record<string, any>} level
   * @returns {Locked[]} */
  const nested = (level = {}) => Object.entries(level).flatMap(([key, { version = "0", resolved, dependencies: below }]) => {
    const [name, release] = version.startsWith("npm:") ? split(version.slice(4)) : [key, version];
    return [...entry(name, release, resolved), ...nested(below)];
  });
  if (!packages) return nested(dependencies);
  return Object.entries(packages).flatMap(([place, { name, version = "0", resolved, link }]) =>
    (link || !place.includes("node_modules/") ? [] : entry(name ?? place.split("node_modules/").at(-1), version, resolved)));
}

/** Returns the blocks that start at an indent, each as its key and a function that finds a field.
 * @param {string} text
 * @param {number} indent
 * @returns {[key: string, field: (name: string) => string | undefined][]} */
function blocks(text, indent) {
  return text.split(new RegExp(`^ {${indent}}(?=[^\\s#])`, "m")).slice(1).map((block) => [
    block.split("\n", 1)[0].replace(/:(?: \{\})?\s*$/, "").replace(/["']/g, ""),
    (name) => block.match(new RegExp(`(?:^ {${indent + 2}}|[{,] ?)${name}:? ["']?([^"',}\\s]+)`, "m"))?.[1],
  ]);
}

/** A key is NAME@VERSION. Older formats begin it with "/" and add the peers, and the oldest has "/" for "@".
 * @param {string} lock */
function pnpm(lock) {
  const section = lock.match(/^packages:\s*\n(?:[ \r\n].*\n?)*/m)?.[0] ?? "";
  return blocks(section, 2).flatMap(([key, field]) => {
    const [name, version] = split(key.replace(/^\/((?:@[^/]+\/)?[^/@]+)[/@]([^_(]+).*/, "$1@$2"));
    return field("directory") ? [] : entry(field("name") ?? name, field("version") ?? version, field("tarball") ?? field("repo")?.replace(/^(?=http)/, "git+"));
  });
}

/** @param {string} lock */
const yarn = (lock) => blocks("\n" + lock, 0).flatMap(([key, field]) => {
  const [name, range] = split(key.split(", ")[0]);
  return LOCAL.test(range) ? [] : entry(range.startsWith("npm:") ? split(range.slice(4))[0] : name, field("version") ?? "0", field("resolved"));
});

/** @param {string} lock */
const berry = (lock) => blocks("\n" + lock, 0).flatMap(([key, field]) => {
  const [name, origin] = split(field("resolution") ?? "");
  return key === "__metadata" ? [] : entry(name, field("version") ?? "0", origin);
});

/** The file is JSON with trailing commas.
 * @param {string} lock */
const bun = (lock) => Object.values(JSON.parse(lock.replace(/,(?=\s*[}\]])/g, "")).packages ?? {}).flatMap(([spec, url]) => {
  const [name, version] = split(spec);
  return entry(name, version, typeof url === "string" ? url : "");
});

module.exports = { berry, bun, mapRegistries, npm, pnpm, yarn };
