// mcpguard judges opencode's built-in tools. `mcpguard setup` writes this file, and `mcpguard setup --undo` deletes it.
import { spawn } from "node:child_process"
import { existsSync } from "node:fs"

/** @type {string[]} */
const [program, ...words] = COMMAND
const judged = new RegExp(MATCHER)

/** @param {object} event @returns {Promise<{deny?: string, output?: string}>} */
const hook = (event) =>
  new Promise((resolve, reject) => {
    if (!existsSync(program)) return resolve({})
    const child = spawn(program, words, { windowsHide: true })
    let [out, err] = ["", ""]
    child.stdout.setEncoding("utf8").on("data", (text) => (out += text))
    child.stderr.setEncoding("utf8").on("data", (text) => (err += text))
    child.on("error", reject)
    child.on("close", (code) => (code === 0 ? resolve(JSON.parse(out || "{}")) : reject(new Error(err))))
    child.stdin.on("error", () => {}).end(JSON.stringify(event))
  })

/** @param {{directory: string}} project */
export const McpGuard = async ({ directory: cwd }) => ({
  /** @param {{tool: string}} call @param {{args: object}} given */
  "tool.execute.before": async ({ tool }, { args }) => {
    if (!judged.test(tool)) return
    const { deny } = await hook({ hook_event_name: "tool.execute.before", cwd, tool_name: tool, tool_input: args })
    if (deny) throw new Error(deny)
  },
  /** @param {{tool: string}} call @param {{output?: string}} result */
  "tool.execute.after": async ({ tool }, result) => {
    if (!judged.test(tool)) return
    const event = { hook_event_name: "tool.execute.after", cwd, tool_name: tool, tool_response: result.output }
    result.output = (await hook(event)).output ?? result.output
  },
})
