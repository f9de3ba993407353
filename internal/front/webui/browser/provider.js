// A real OpenID provider on loopback, for the tests of the UI and of the broker's logins.
// As a program it prints its issuer's URL, and runs until its input ends.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import Provider from "oidc-provider";

/** @type {Record<string, string[]>} Anybody may sign in, and these have roles. */
const roles = { olivia: ["operators"] };
const serviceScopes = "rabbitmq.configure:*/orders* rabbitmq.read:*/orders* rabbitmq.write:*/amq.default";

/**
 * Takes a port, so that a broker can be told of it. `serve` then starts the provider with that broker's address.
 * @param {number} [lifetime] Of a user's access token, in seconds.
 */
export async function startProvider(lifetime = 600) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

  /** @param {string} site The UI's address, with its final slash. */
  function serve(site) {
    const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
    const provider = new Provider(issuer, {
      clients: [
        {
          client_id: "ui", token_endpoint_auth_method: "none", grant_types: ["authorization_code", "refresh_token"],
          redirect_uris: [`${site}js/oidc-oauth/login-callback.html`], post_logout_redirect_uris: [site],
        },
        { client_id: "orders", client_secret: "secret", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
      ],
      jwks: { keys: [{ ...key, kid: "first" }] },
      cookies: { keys: ["for tests only"] },
      ttl: { AccessToken: lifetime, ClientCredentials: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
      pkce: { required: () => true },
      clientBasedCORS: (_, origin) => site.startsWith(`${origin}/`),
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
      issueRefreshToken: () => true,
      extraTokenClaims: (_, token) => ("accountId" in token ? { roles: roles[token.accountId] ?? [] } : {}),
      // The provider's own pages would fetch fonts from elsewhere.
      renderError: (context, error) => void (context.body = error),
      features: {
        devInteractions: { enabled: false },
        clientCredentials: { enabled: true },
        rpInitiatedLogout: {
          logoutSource: (context, form) => void (context.body = `${form}<button form="op.logoutForm" name="logout" value="yes">Leave</button>`),
        },
        resourceIndicators: {
          defaultResource: () => "urn:broker",
          useGrantedResource: () => true,
          getResourceServerInfo: () => ({ audience: "rabbitmq", scope: serviceScopes, accessTokenFormat: "jwt" }),
        },
      },
    });
    const handle = provider.callback();
    server.on("request", async (request, response) => {
      if (!request.url?.startsWith("/interaction/")) return handle(request, response);
      if (request.method === "GET") {
        response.setHeader("Content-Type", "text/html");
        return response.end('<form method="post"><label>Employee <input name="name"></label></form>');
      }
      const accountId = new URLSearchParams(await text(request)).get("name") ?? "";
      const grant = new provider.Grant({ accountId, clientId: "ui" });
      grant.addOIDCScope("openid");
      return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
    });
  }

  function stop() {
    server.close();
    server.closeAllConnections();
  }
  return { issuer, serve, stop };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const provider = await startProvider();
  provider.serve("http://127.0.0.1/");
  console.log(provider.issuer);
  process.stdin.on("end", provider.stop).resume();
}
