// A strict OpenID provider for the tests. It requires PKCE, registers clients, and gives JWT access tokens for the
// resource that is asked for. Each line of standard input changes its state, and is answered with one line.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const FORM = '<!doctype html><form method="post"><input name="sub" aria-label="Subject"><button>Authorize</button></form>';
const state = { people: {} };
let provider, port = 0, requests = [];

function build() {
  provider = new Provider(`http://127.0.0.1:${port}`, {
    jwks: { keys: [state.key] },
    clients: [state.client],
    cookies: { keys: ["for tests"] },
    pkce: { required: () => true },
    scopes: ["openid", "offline_access", "skills"],
    claims: { openid: ["sub"], profile: ["preferred_username", "name"], email: ["email"], groups: ["groups", "realm"] },
    conformIdTokenClaims: state.only_in_userinfo,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...state.people[sub] }) }),
    extraTokenClaims: (_, token) => ({ groups: state.people[token.accountId].groups }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "skills", accessTokenFormat: "jwt" }),
      },
    },
  });
}

async function interact(request, response) {
  if (request.method === "GET") return response.writeHead(200, { "Content-Type": "text/html" }).end(FORM);
  const accountId = new URLSearchParams(await text(request)).get("sub");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, "skills");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const server = createServer((request, response) => {
  requests.push(request.url);
  if (request.url === "/favicon.ico") return response.writeHead(204).end();
  (request.url.startsWith("/interaction/") ? interact : provider.callback())(request, response);
});

for await (const line of createInterface({ input: process.stdin })) {
  const { listening, ...changes } = JSON.parse(line);
  if (listening && !server.listening) {
    await new Promise((done) => server.listen(port, "127.0.0.1", done));
    port = server.address().port;
  } else if (listening === false && server.listening) {
    await new Promise((done) => server.close(done).closeAllConnections());
  }
  Object.assign(state, changes);
  if (changes.key || changes.client || "only_in_userinfo" in changes) build();
  console.log(`State ${JSON.stringify({ port, requests })}`);
  requests = [];
}
process.exit();
