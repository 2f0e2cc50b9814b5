// Lets the Go tests drive the official TypeScript client: node client.js COMMAND [ARG…] | URL TOKEN
// Each line in is {method, params}. Each line out is {result} or {error}, the first for the
// handshake, or {heard} for a request or notification from the server.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { Client, ProtocolError, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { z } from "zod";

/** @param {object} line */
const print = (line) => console.log(JSON.stringify(line));

/** @param {{method: string, params?: object}} message */
const hear = ({ method, params }) => print({ heard: { method, params } });

/** @param {() => Promise<object>} request */
async function report(request) {
  try {
    print({ result: await request() });
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    print({ error: { code: error.code, message: error.message, data: error.data } });
  }
}

const client = new Client(
  { name: "interop-typescript", version: "1" },
  { capabilities: { sampling: {}, elicitation: {}, roots: {} }, versionNegotiation: { mode: "auto" } },
);
client.setRequestHandler("sampling/createMessage", (request) => {
  hear(request);
  return { model: "none", role: "assistant", content: { type: "text", text: "sampled by the client" } };
});
client.setRequestHandler("elicitation/create", (request) => {
  hear(request);
  return { action: "accept", content: { name: "typed by the user" } };
});
client.setRequestHandler("roots/list", () => ({ roots: [{ name: "project", uri: pathToFileURL(".").href }] }));
client.setNotificationHandler("notifications/progress", hear);
client.fallbackNotificationHandler = async (notification) => hear(notification);

const [command, ...args] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);
const HTTPTransport = command.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
const transport = command.startsWith("http://")
  ? new HTTPTransport(new URL(command), { requestInit: { headers: { Authorization: `Bearer ${args[0]}` } } })
  : new StdioClientTransport({ command, args, env });
await report(async () => {
  await client.connect(transport);
  return {
    protocolVersion: client.getNegotiatedProtocolVersion(),
    serverInfo: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
    instructions: client.getInstructions(),
  };
});
for await (const line of createInterface({ input: process.stdin })) {
  // A loose schema keeps the fields that this client does not know, so that they are compared too.
  await report(() => client.request(JSON.parse(line), z.looseObject({})));
}
await client.close();
