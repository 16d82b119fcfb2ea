// Who is using the console. A token lasts as long as the browser's tab.
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { ask, field } from "./ui/dialog.js";
import { notice } from "./ui/parts.js";

export let identity = null;

export const mayOperate = () => identity.roles.includes("operate");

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

export function signInPage(signedIn) {
  const failure = h("div.stack");
  const token = h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "current-password", pattern: "[ -~]+" });
  async function onsubmit(event) {
    event.preventDefault();
    sessionStorage.setItem("token", token.value.trim());
    await identify().then(signedIn, (error) => patch(failure, notice("bad", "Not signed in", error.message)));
  }
  return h("form.card.stack.sign-in", { onsubmit },
    h("h1", null, "Sign in"),
    field("Token", token, "The secret of one of the tokens in reprise.yaml. It is kept until you close this tab."),
    failure,
    h("button.button.primary", null, "Sign in"));
}

export function askName(changed) {
  ask({
    title: "Your name",
    body: field("Name", h("input", { name: "actor", value: identity.actor, required: true, maxlength: 100 }),
      "This service has no tokens, so the audit trail records the name that you give."),
    confirm: "Save",
    submit: ({ actor }) => {
      localStorage.setItem("actor", actor.trim());
      return identify().then(changed);
    },
  });
}
