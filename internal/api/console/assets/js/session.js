// Who is using the console. A token lasts as long as the browser's tab.
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { t } from "./language.js";
import { beginSignIn, hasProvider } from "./oidc.js";
import { ask, field } from "./ui/dialog.js";
import { button, notice } from "./ui/parts.js";

export let identity = null;

export const mayOperate = () => identity.roles.includes("operate");

export const mayRead = () => identity.roles.includes("read");

export async function identify() {
  identity = await get("/whoami");
}

/** Drops the token, and reports whether anyone was signed in. */
export function forget() {
  const was = identity !== null;
  identity = null;
  sessionStorage.removeItem("token");
  return was;
}

/** error is why an earlier try failed, if one did. */
export function signInPage(signedIn, error) {
  const failure = h("div.stack");
  const report = ({ message }) => patch(failure, notice("bad", t`Not signed in`, message));
  const provider = h("div.stack");
  if (error) report(error);
  hasProvider().then((has) => patch(provider, has && button(t`Sign in with your organisation`, () => beginSignIn().catch(report), ".primary")), report);
  const token = h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "current-password", pattern: "[ -~]+" });
  async function onsubmit(event) {
    event.preventDefault();
    sessionStorage.setItem("token", token.value.trim());
    await identify().then(signedIn, report);
  }
  return h("form.card.stack.sign-in", { onsubmit },
    h("h1", null, t`Sign in`),
    provider,
    field(t`Token`, token, t`The secret of one of the tokens in reprise.yaml. It is kept until you close this tab.`),
    failure,
    h("button.button.primary", null, t`Sign in`));
}

export function askName(changed) {
  ask({
    title: t`Your name`,
    body: field(t`Name`, h("input", { name: "actor", value: identity.actor, required: true, maxlength: 100 }),
      t`This service has no tokens, so the audit trail records the name that you give.`),
    confirm: t`Save`,
    submit: ({ actor }) => {
      localStorage.setItem("actor", actor.trim());
      return identify().then(changed);
    },
  });
}
