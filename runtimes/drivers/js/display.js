// The global function display, which shows the caller a picture, or hands the user a page.
"use strict";

const fs = require("node:fs");

/** The agent takes no larger picture. The server scales the others to fit a reply. */
const MAX_PICTURE_BYTES = 1_500_000;
const PICTURES = { png: /^\x89PNG/, jpeg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF.{4}WEBP/s };
const PAGES = { svg: /^\s*(?:<\?xml[^>]*>\s*)?(?:<!DOCTYPE svg[^>]*>\s*)?<svg/i, html: /^\s*<(?:!doctype html|html)/i };

/** @param {unknown} value
 * @returns {Buffer | undefined} */
function bytesOf(value) {
  if (value instanceof ArrayBuffer) return Buffer.from(value);
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  if (typeof value !== "string") return undefined;
  if (/^data:image\/[\w+]+;base64,/.test(value)) return Buffer.from(value.slice(value.indexOf(",") + 1), "base64");
  return /^[^<\n]+\.(?:png|jpe?g|gif|webp|svg|html)$/i.test(value) ? fs.readFileSync(value) : Buffer.from(value);
}

/** @param {Pick<Engine, "send">} engine
 * @param {unknown} value the bytes, the path or the data URL of a picture; the text or the path of an SVG or a page; or anything to print */
function display(engine, value) {
  const bytes = bytesOf(value), start = bytes?.toString("latin1", 0, 512) ?? "";
  const [kind] = Object.entries({ ...PICTURES, ...PAGES }).find(([, mark]) => mark.test(start)) ?? [];
  if (!bytes || !kind) {
    console.log(value);
  } else if (kind in PICTURES && bytes.length <= MAX_PICTURE_BYTES) {
    engine.send("image " + bytes.toString("base64"));
  } else {
    const path = `/tmp/shown-${crypto.randomUUID().slice(0, 6)}.${kind}`;
    fs.writeFileSync(path, bytes, { flag: "wx" });
    engine.send("file " + path);
    engine.send(`note What was shown is in files, as ${kind.toUpperCase()}, for the user to open.`);
  }
}

module.exports = { display };
