// Modal forms. The browser's own dialog keeps the focus inside and closes on Escape.
import { h, patch } from "../dom.js";
import { describe } from "../filter.js";
import { sentence } from "../format.js";
import { t } from "../language.js";
import { button, notice } from "./parts.js";

export const field = (name, control, hint = "") => h("label.field", null, h("span", null, name), control, hint && h("small", null, hint));

export const checkbox = (name, text, hint, checked = false) =>
  h("label.check", null, h("input", { type: "checkbox", name, checked, value: "true" }), h("span", null, text, h("small", null, hint)));

/** choices are [value, text] pairs. */
export const select = (attributes, choices, chosen = "") =>
  h("select", attributes, choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

/** Says which messages a dialog is about, and what will happen to them. */
export const scope = (filter, effect) => h("div.scope", null, h("p", null, describe(filter)), h("p.muted", null, effect));

export const reasonField = (required = false) => field(required ? t`Reason` : t`Reason (optional)`,
  h("input", { name: "reason", required, maxlength: 2000, autocomplete: "off", placeholder: t`For the audit trail` }));

/**
 * Opens a dialog. submit(values, signal) runs on confirmation, and signal aborts if the dialog is closed.
 * If it fails, the dialog stays open with what was typed. Without submit, the dialog only informs.
 * While isUnsaved() is true, the first try at closing it only warns.
 */
export function ask({ title, body, confirm = "", danger = false, submit = null, isUnsaved = () => false }) {
  const closed = new AbortController();
  const failure = h("div.stack");
  const confirmButton = submit && h(`button.button.${danger ? "danger" : "primary"}`, null, confirm);

  async function onsubmit(event) {
    event.preventDefault();
    confirmButton.disabled = true;
    patch(confirmButton, t`Working…`);
    try {
      await submit(Object.fromEntries(new FormData(event.target)), closed.signal);
      dialog.close();
    } catch (error) {
      patch(failure, notice("bad", null, sentence(error.message)));
      failure.scrollIntoView({ block: "nearest" });
      patch(confirmButton, confirm);
      confirmButton.disabled = false;
    }
  }

  let warned = false;

  function leave(event) {
    event?.preventDefault();
    if (warned || !isUnsaved()) return dialog.close();
    warned = true;
    patch(failure, notice("warn", null, t`Your changes are not saved. Go back once more to lose them.`));
  }

  function onclose() {
    closed.abort();
    dialog.remove();
  }

  const dialog = h("dialog", { "aria-label": title, onclose, oncancel: leave }, h("form.stack", { onsubmit },
    h("h2", null, title), body, failure,
    h("footer.row", null, button(submit ? t`Back` : t`Close`, leave), confirmButton)));
  document.body.append(dialog);
  dialog.showModal();
}
