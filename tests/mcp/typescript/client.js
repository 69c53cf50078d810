// Does the job that its argument names. The input is JSON on standard input, and the answer is JSON on standard output.
import { json } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListToolsResultSchema, ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

async function connect(url, key) {
  const client = new Client({ name: "test", version: "1.0.0" });
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

const jobs = {
  // Lists the server's tools, and makes each call. The client checks each result against the tool's output schema.
  async call({ url, key, calls }) {
    const client = await connect(url, key);
    const { tools } = await client.listTools();
    const results = {};
    for (const [name, given] of Object.entries(calls)) {
      results[name] = await client.callTool({ name, arguments: given }).catch((error) => ({ thrown: error.message }));
    }
    await client.close();
    return { tools, results };
  },

  // Follows one call's progress, cancels another at its first report, and then waits for the tool list to change.
  async follow({ url, key, followed, cancelled }) {
    const client = await connect(url, key);
    const [reports, errors, abort] = [[], [], new AbortController()];
    client.onerror = (error) => errors.push(error.message);
    const changed = new Promise((done) => client.setNotificationHandler(ToolListChangedNotificationSchema, done));
    const result = await client.callTool(followed, undefined, { onprogress: (report) => reports.push(report) });
    await client.callTool(cancelled, undefined, { signal: abort.signal, onprogress: () => abort.abort() }).catch(() => {});
    await changed;
    const answer = { reports, result, errors: [...errors], tools: (await client.listTools()).tools };
    await client.close();
    return answer;
  },

  // Gives the client's complaints about each tool and its results, without a server.
  check({ cases }) {
    const validators = new AjvJsonSchemaValidator();
    return cases.map(({ tool, results }) => {
      try {
        ListToolsResultSchema.parse({ tools: [tool] });
        const validate = validators.getValidator(tool.outputSchema);
        return results.map((result) => validate(result).errorMessage).filter(Boolean);
      } catch (error) {
        return [error.message];
      }
    });
  },

  // Says which texts each pattern matches, or null for a pattern that JavaScript refuses.
  match({ patterns, flags, texts }) {
    return patterns.map((pattern) => {
      try {
        const compiled = new RegExp(pattern, flags);
        return texts.map((text) => compiled.test(text));
      } catch {
        return null;
      }
    });
  },
};

console.log(JSON.stringify(await jobs[process.argv[2]](await json(process.stdin))));
