// Reads a plan of tool calls on standard input, makes them with the official TypeScript SDK, and prints what came back.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/** @type {{command: string[], env: Record<string, string>, url: string, token: string, calls: {name: string, arguments: Record<string, unknown>}[]}} */
const plan = JSON.parse(readFileSync(0, "utf8"));

const client = new Client({ name: "ctrbox-test", version: "1" });
await client.connect(
  plan.url
    ? new StreamableHTTPClientTransport(new URL(plan.url), { requestInit: { headers: { Authorization: `Bearer ${plan.token}` } } })
    : new StdioClientTransport({ command: plan.command[0], args: plan.command.slice(1), env: plan.env, cwd: "/" }),
);

// After this, the SDK checks each result against its tool's output schema.
const { tools } = await client.listTools();
const results = [];
let progress = 0;
for (const call of plan.calls) {
  results.push(await client.callTool(call, undefined, { onprogress: () => progress++, timeout: 170_000 }));
}
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results, progress }));
