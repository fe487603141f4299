// Connects one of the official TypeScript clients as the JSON on stdin says, and prints what it saw.
import { text } from "node:stream/consumers";

const PACKAGES = {
  1: ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"],
  2: ["client", "client/stdio"],
};

const { major, mode, url, token, program, calls, progress } = JSON.parse(await text(process.stdin));
const modules = await Promise.all(PACKAGES[major].map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign({}, ...modules);

const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
  : new StdioClientTransport(program);
const client = new Client({ name: "typescript", version: "1" }, mode ? { versionNegotiation: { mode } } : {});
const seen = { complaints: [], results: [], progress: [] };
const options = progress ? { onprogress: (note) => seen.progress.push(note.message) } : {};
client.onerror = (error) => seen.complaints.push(error.message);

try {
  await client.connect(transport);
  seen.server = client.getServerVersion().name;
  seen.revision = client.getNegotiatedProtocolVersion?.() ?? null;
  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  for (const [name, args] of calls) {
    const call = { name, arguments: args };
    const result = major === 1 ? client.callTool(call, undefined, options) : client.callTool(call, options);
    seen.results.push(await result.catch((error) => ({ thrown: error.code })));
  }
} catch (error) {
  seen.failure = error.message;
}
console.log(JSON.stringify(seen));
await client.close();
