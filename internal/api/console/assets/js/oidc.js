// Signs a person in with the OpenID Connect provider. The service does the talking to it, and this keeps the attempt meanwhile.
import { t } from "./language.js";

export const returnPath = "/signed-in";

/**
 * @param {string} step
 * @param {Record<string, string | null>} body
 * @returns {Promise<Record<string, string>>}
 */
async function call(step, body) {
  const response = await fetch(`/auth/${step}`, { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

/** @returns {Promise<boolean>} */
export const hasProvider = async () => (await (await fetch("/auth")).json()).oidc;

/** Leaves for the provider's page. */
export async function beginSignIn() {
  const { url, state, verifier } = await call("begin", {});
  const from = location.pathname === returnPath ? "/" : location.pathname + location.search;
  sessionStorage.setItem("sign-in", JSON.stringify({ state, verifier, from }));
  location.assign(url);
}

/** Takes the provider's answer from the address, and goes back to the page that the person was on. */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  const attempt = JSON.parse(sessionStorage.getItem("sign-in") ?? "null");
  sessionStorage.removeItem("sign-in");
  history.replaceState(null, "", attempt?.from ?? "/");
  if (answer.get("state") !== attempt?.state) throw new Error(t`This sign-in was not begun in this tab. Try again.`);
  if (answer.has("error")) throw new Error(t`The provider refused the sign-in: ${answer.get("error") ?? ""}`);
  const { token } = await call("finish", { code: answer.get("code"), verifier: attempt.verifier });
  sessionStorage.setItem("token", token);
}
