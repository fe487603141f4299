// Signs one of the official TypeScript clients in, given only the URL, and calls a tool twice.
// It prints a line whenever it needs the test, and goes on with the line that it then reads.
import { createInterface } from "node:readline";

const PACKAGES = { 1: ["sdk/client/index.js", "sdk/client/streamableHttp.js"], 2: ["client"] };

const [major, url] = process.argv.slice(2);
const modules = await Promise.all(PACKAGES[major].map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StreamableHTTPClientTransport } = Object.assign({}, ...modules);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function ask(question) {
  console.log(question);
  return (await lines.next()).value;
}

const kept = {};
const redirectUrl = "http://localhost:4000/callback"; // never opened: the test reads the redirect
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  redirectToAuthorization: (consentUrl) => void (kept.consentUrl = consentUrl),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
}
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "typescript", version: "1" });

const refused = newTransport();
await newClient().connect(refused).catch((error) => {
  if (!kept.consentUrl) throw error;
});
const answer = new URL(await ask(kept.consentUrl.href)).searchParams;
await refused.finishAuth(major === "1" ? answer.get("code") : answer);

const client = newClient();
await client.connect(newTransport());
const search = { name: "invoke_action", arguments: { action_name: "node_search", params: { keyword: "web" } } };
await ask(JSON.stringify(await client.callTool(search)));
await ask(JSON.stringify(await client.callTool(search)));
await client.close();
