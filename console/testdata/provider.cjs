// Runs the npm package oidc-provider with one client, whose return address is the argument.
// A test sets a person with PUT /accounts/NAME, and removes them with DELETE.
const http = require("node:http");
const { text } = require("node:stream/consumers");

const accounts = new Map();

async function interact(provider, request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    const fields = prompt.name === "login" ? '<label><span>Account</span><input name="account"></label><button>Next</button>' : "<button>Allow</button>";
    return response.end(`<!DOCTYPE html><link rel="icon" href="data:,"><form method="post">${fields}</form>`);
  }
  if (prompt.name === "login") {
    const accountId = new URLSearchParams(await text(request)).get("account");
    return provider.interactionFinished(request, response, { login: { accountId } });
  }
  const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
}

import(require.resolve("oidc-provider")).then(({ default: Provider }) => {
  const server = http.createServer().listen(0, "127.0.0.1", () => {
    const issuer = `http://127.0.0.1:${server.address().port}`;
    const provider = new Provider(issuer, {
      clients: [{ client_id: "stowage", client_secret: "a secret: +/=", redirect_uris: [process.argv[2]], grant_types: ["authorization_code", "refresh_token"] }],
      claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
      features: { devInteractions: { enabled: false } },
      pkce: { required: () => true },
      rotateRefreshToken: true,
      findAccount: (_, sub) => accounts.has(sub) && { accountId: sub, claims: () => ({ sub, ...accounts.get(sub) }) },
    });
    const serve = provider.callback();
    server.on("request", async (request, response) => {
      const [, kind, name] = request.url.split("/");
      if (kind === "interaction") return interact(provider, request, response);
      if (kind !== "accounts") return serve(request, response);
      if (request.method === "PUT") accounts.set(name, JSON.parse(await text(request)));
      else accounts.delete(name);
      response.end();
    });
    console.log(`serving ${issuer} now`);
  });
});
