// Sends fetch through the proxy that the variables name. Node.js 20 ignores them, and Debian's build of its own proxy agent lacks a method.
"use strict";

const http = require("node:http");
const net = require("node:net");
const tls = require("node:tls");

/** @typedef {(name: string) => string} Setting */
/** @typedef {{protocol: string, hostname: string, port?: string, servername?: string}} Origin */

/** @param {Setting} setting
 * @param {Origin} origin
 * @param {number} port */
function proxyFor(setting, { protocol, hostname }, port) {
  const isExempt = setting("no_proxy").toLowerCase().split(/[\s,]+/).some((entry) => {
    const name = entry.replace(/^\*?\./, "");
    return entry === "*" || [hostname, `${hostname}:${port}`].some((host) => host === name || host.endsWith("." + name));
  });
  const proxy = isExempt ? "" : (protocol === "https:" && setting("https_proxy")) || setting("http_proxy");
  return proxy ? new URL(proxy.includes("://") ? proxy : "http://" + proxy) : undefined;
}

/** @param {URL} proxy
 * @param {string} target
 * @returns {Promise<net.Socket>} */
function tunnel(proxy, target) {
  /** @type {http.OutgoingHttpHeaders} */
  const headers = { host: target };
  if (proxy.username) headers["proxy-authorization"] = "Basic " + btoa(decodeURIComponent(`${proxy.username}:${proxy.password}`));
  return new Promise((resolve, reject) => {
    const request = http.request(proxy.origin, { method: "CONNECT", path: target, headers, agent: false });
    request.on("connect", ({ statusCode }, socket, body) => {
      if (statusCode === 200) return resolve(socket);
      socket.destroy();
      return reject(new Error(`The proxy answered ${statusCode} for ${target}. ${body}`.trim()));
    });
    request.on("error", reject).end();
  });
}

/** Returns the connect option for a dispatcher of fetch.
 * @param {Setting} setting */
function connector(setting) {
  /** @param {Origin} origin */
  async function connect(origin) {
    const secure = origin.protocol === "https:";
    const [host, port] = [origin.hostname.replace(/^\[|\]$/g, ""), Number(origin.port) || (secure ? 443 : 80)];
    const proxy = proxyFor(setting, origin, port);
    const socket = proxy ? await tunnel(proxy, `${net.isIPv6(host) ? `[${host}]` : host}:${port}`) : await opened(net.connect(port, host), "connect");
    if (!secure) return socket;
    return opened(tls.connect({ socket, host, servername: net.isIP(host) ? undefined : host, ALPNProtocols: ["http/1.1"] }), "secureConnect");
  }
  return (/** @type {Origin} */ origin, /** @type {(error: unknown, socket?: net.Socket) => void} */ done) => {
    connect(origin).then((socket) => done(null, socket), done);
  };
}

/** @param {net.Socket} socket
 * @param {string} event
 * @returns {Promise<net.Socket>} */
const opened = (socket, event) => new Promise((resolve, reject) => void socket.once(event, () => resolve(socket)).on("error", reject));

module.exports = { connector };
