// Asks a URL with the token, in one of the ways that Node servers do, and prints the reply or the error.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

const [way, url] = process.argv.slice(2);
const headers = { authorization: `Bearer ${process.env.TOKEN}` };
const library = url.startsWith("https:") ? https : http;

/** @param {import("node:http").Agent} [agent] */
async function get(agent) {
  const [reply] = await once(library.get(url, { headers, agent }), "response");
  return text(reply);
}

/** @type {Record<string, () => Promise<string>>} */
const ways = {
  fetch: async () => (await fetch(url, { headers })).text(),
  upload: async () => (await fetch(url, { headers, method: "POST", body: "x".repeat(4 << 20) })).text(),
  get,
  // The second request finds a connection that has been idle, and the process must still end.
  async agent() {
    const agent = new library.Agent({ keepAlive: true });
    await get(agent);
    return get(agent);
  },
  axios: async () => (await (await import("axios")).default.get(url, { headers, responseType: "text" })).data,
  async undici() {
    const { Agent, request } = await import("undici");
    return (await request(url, { headers, dispatcher: new Agent() })).body.text();
  },
};

console.log(await ways[way]().catch((error) => `${error} ${error.cause ?? ""}`));
