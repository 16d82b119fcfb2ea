// Edits a parked message. Only what the person changed is sent, since form fields alter line ends.
import { get, post, request } from "../api.js";
import { h } from "../dom.js";
import { t } from "../language.js";
import { identity } from "../session.js";
import { isJSON, withOriginalLineEnds } from "../text.js";
import { ask, checkbox, field, reasonField } from "../ui/dialog.js";
import { refresh } from "../ui/live.js";
import { button, toast } from "../ui/parts.js";
import { newRoundField } from "./redrive.js";

/** The page may show only the start of a body, so the editor fetches all of it. Binary is edited as base64. */
async function bodyEditor(message) {
  const bytes = new Uint8Array(await (await request(`/messages/${message.id}/body`)).arrayBuffer());
  const binary = Boolean(message.body_base64);
  const original = binary ? btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) : new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  const area = Object.assign(h("textarea.mono", { name: "body", rows: 10, spellcheck: "false" }), { value: original });
  const shown = area.value;
  return {
    element: field(binary ? t`Body, as base64` : t`Body`, area),
    changes() {
      if (area.value === shown) return {};
      return binary ? { body_base64: area.value.replace(/\s/g, "") } : { body: withOriginalLineEnds(original, area.value) };
    },
    breaksJSON: () => !binary && isJSON(original) && !isJSON(area.value),
  };
}

function propertyEditor(properties) {
  const list = h("div.field", null, h("span", null, t`Properties`));
  const rows = new Set();
  function add(name = undefined, value = "") {
    const row = {
      original: name,
      name: h("input.mono", { value: name, readonly: name !== undefined, required: true, "aria-label": t`Property name` }),
      value: h("input.mono", { value, "aria-label": t`Property value` }),
      shown: "",
    };
    row.shown = row.value.value;
    const element = h("div.pair", null, row.name, row.value, button(t`Remove`, () => {
      rows.delete(row);
      element.remove();
    }));
    rows.add(row);
    list.append(element);
    return row;
  }
  for (const [name, value] of Object.entries(properties)) add(name, value);
  return {
    element: [list, h("div", null, button(t`Add a property`, () => add().name.focus(), ".small"))],
    changes() {
      const kept = new Set([...rows].map((row) => row.original));
      const changed = [...rows].filter((row) => row.original === undefined || row.value.value !== row.shown);
      return {
        set_properties: Object.fromEntries(changed.map((row) => [row.original ?? row.name.value, row.value.value])),
        remove_properties: Object.keys(properties).filter((name) => !kept.has(name)),
      };
    },
  };
}

/** Reports whether the one edit since the message was shown is this person's. */
async function wasSaved(message) {
  const { revisions } = await get(`/messages/${message.id}`);
  return revisions.length === message.revisions.length + 1 && revisions.at(-1).actor === identity.actor;
}

export async function askEdit(message) {
  const body = await bodyEditor(message);
  const properties = propertyEditor(message.properties ?? {});
  const changes = () => JSON.stringify([body.changes(), properties.changes()]);
  const unchanged = changes();
  let warnedOf = "";
  let unanswered = "";
  ask({
    isUnsaved: () => changes() !== unchanged,
    title: t`Edit message ${message.id}`,
    body: [
      body.element, properties.element, reasonField(),
      h("div.fields", null, checkbox("redrive", t`Redrive this version`, t`The original is kept either way.`, true), newRoundField()),
    ],
    confirm: t`Save`,
    async submit({ reason, redrive, new_round }) {
      if (body.breaksJSON() && warnedOf !== changes()) {
        warnedOf = changes();
        throw new Error(t`The body was valid JSON, and no longer is. Correct it, or press Save again to keep it so.`);
      }
      const edit = { generation: message.generation, ...body.changes(), ...properties.changes(), reason, redrive: Boolean(redrive), new_round: Boolean(redrive && new_round) };
      try {
        await post(`/messages/${message.id}/edit`, edit).finally(refresh);
      } catch (error) {
        if (error.status === 0 || error.status >= 500) unanswered = JSON.stringify(edit);
        if (error.status !== 409) throw error;
        if (unanswered !== JSON.stringify(edit) || !await wasSaved(message)) {
          throw new Error(t`Not saved: someone else changed this message first. Copy what you need, then go back to see their version.`, { cause: error });
        }
      }
      toast("good", redrive ? t`Saved, and queued for delivery.` : t`Saved.`);
    },
  });
}
