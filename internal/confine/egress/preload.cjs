// Sends this process's connections through mcpguard's proxy, the only way out of its sandbox.
// Node before 22.21 ignores HTTPS_PROXY, and later ones do for a client that brings its own agent.
// This confines nothing: a connection that goes round it has no network.
"use strict";
const net = require("node:net");
const tls = require("node:tls");
const { Duplex } = require("node:stream");

const opened = "HTTP/1.1 200 OK\r\n\r\n";

/** @typedef {import("node:tls").ConnectionOptions} Options */

/**
 * Reads the arguments of a connect: options, or a port and a host; and a callback.
 * @param {unknown[]} args
 * @returns {[Options, (() => void) | undefined]}
 */
function read(args) {
  const [first, second] = args;
  if (Array.isArray(first)) return read(first); // as net.connect hands them to a socket
  const positional = typeof first === "object" ? {} : { port: first, host: typeof second === "string" ? second : undefined };
  const callback = /** @type {(() => void) | undefined} */ (args.find((arg) => typeof arg === "function"));
  return [Object.assign(positional, ...args.filter((arg) => typeof arg === "object")), callback];
}

/** @param {URL} proxy */
function install(proxy) {
  const door = { host: proxy.hostname.replace(/[[\]]/g, ""), port: Number(proxy.port) };
  const credential = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");
  const [plainConnect, secureConnect] = [net.Socket.prototype.connect, tls.connect];

  /** @param {Options} to */
  const isTCP = (to) => !to.path && !to.socket && Number(to.port) > 0;

  /** @type {(to: Options, more: string) => string} */
  const request = (to, more) => {
    const host = to.host || "localhost";
    const address = `${net.isIPv6(host) ? `[${host}]` : encodeURIComponent(host)}:${Number(to.port)}`;
    return `CONNECT ${address} HTTP/1.1\r\nHost: ${address}\r\nProxy-Authorization: Basic ${credential}\r\n${more}\r\n`;
  };

  /** @type {(this: import("node:net").Socket, ...args: unknown[]) => import("node:net").Socket} */
  net.Socket.prototype.connect = function (...args) {
    const [to, callback] = read(args);
    const local = /^(localhost|127\.[\d.]+|::1?|0\.0\.0\.0)$/i.test(to.host || "localhost"); // the proxy, a forward, or its own listener
    if (local || !isTCP(to) || this instanceof tls.TLSSocket) return Reflect.apply(plainConnect, this, args);
    Reflect.apply(plainConnect, this, [door, callback]);
    this.write(request(to, "Mcpguard-Quiet: 1\r\n")); // the proxy then answers only to refuse
    return this;
  };

  /** @param {unknown[]} args */
  const connect = (...args) => {
    const [to, callback] = read(args);
    if (!isTCP(to)) return Reflect.apply(secureConnect, tls, args);
    const raw = net.connect({ ...door, noDelay: true });
    raw.write(request(to, ""));
    const tunnel = new Duplex({
      read: () => void raw.resume(),
      write: (chunk, _, done) => void raw.write(chunk, done),
      final: (done) => void raw.end(done),
      destroy: (error, done) => (raw.destroy(), done(error)),
    });
    const secure = secureConnect({ ...to, socket: tunnel }, callback);
    let answer = "";
    let open = false;
    /** @param {Buffer} chunk */
    const receive = (chunk) => {
      if (open) return void (tunnel.push(chunk) || raw.pause());
      answer += chunk.toString("latin1");
      open = answer.startsWith(opened);
      if (open) secure.emit("connect");
      if (open && answer !== opened) receive(Buffer.from(answer.slice(opened.length), "latin1")); // the host's first bytes
    };
    /** @param {Error} [error] */
    const end = (error) => {
      const refusal = open ? "" : answer.split("\r\n\r\n")[1]?.trim();
      if (open && !error) tunnel.push(null);
      else secure.destroy(refusal ? new Error(refusal) : (error ?? new Error("mcpguard: the proxy closed the connection")));
    };
    raw.on("data", receive).on("end", end).on("error", end);
    // An idle connection must not keep the process alive.
    secure.ref = () => (raw.ref(), secure);
    secure.unref = () => (raw.unref(), secure);
    if (to.timeout) secure.setTimeout(to.timeout);
    return secure;
  };
  Object.assign(tls, { connect });
}

if (process.env.HTTPS_PROXY?.startsWith("http://mcpguard:")) install(new URL(process.env.HTTPS_PROXY));
