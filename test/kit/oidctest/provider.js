// A real OpenID Connect provider on loopback. It signs in anyone, and takes their groups from its form.
// The arguments are the console's URL and the lifetime of an ID token in seconds. It prints its issuer once it listens.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [consoleURL, lifetime] = process.argv.slice(2);
const form = `<!doctype html><form method="post"><input name="email"><input name="groups"><button>Continue</button></form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

/** @type {Map<string, string[]>} */
const groupsOf = new Map();

const provider = new Provider(issuer, {
  clients: [{ client_id: "reprise", client_secret: "the-client-secret", redirect_uris: [`${consoleURL}/signed-in`] }],
  claims: { email: ["email"], profile: ["groups"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  ttl: { IdToken: Number(lifetime) },
  findAccount: (_, email) => ({ accountId: email, claims: () => ({ sub: email, email, groups: groupsOf.get(email) }) }),
});

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @returns {Promise<void>}
 */
async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html").end(form);
    return;
  }
  const typed = new URLSearchParams(await text(request));
  const accountId = typed.get("email") ?? "";
  groupsOf.set(accountId, (typed.get("groups") ?? "").split(" "));
  const grant = new provider.Grant({ accountId, clientId: "reprise" });
  grant.addOIDCScope("openid email profile");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

provider.on("server_error", (_, error) => console.error(error));
const protocol = provider.callback();
server.on("request", (request, response) => (request.url?.startsWith("/interaction/") ? interact : protocol)(request, response));
console.log(issuer);
// It ends with the test, which holds its standard input.
process.stdin.on("end", () => process.exit()).resume();
