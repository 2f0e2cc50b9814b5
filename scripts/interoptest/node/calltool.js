// Prints the result of one call through callTool, which validates it against the tool's output
// schema, or the reason why the client rejected it: node calltool.js TOOL ARGUMENTS COMMAND [ARG…]
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [name, input, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "interop-calltool", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: /** @type {Record<string, string>} */ (process.env) }));
await client.listTools();
console.log(await client.callTool({ name, arguments: JSON.parse(input) }).then((result) => JSON.stringify(result), String));
await client.close();
