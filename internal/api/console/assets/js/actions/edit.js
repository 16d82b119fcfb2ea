// Edits a parked message. Only what the person changed is sent, since form fields alter line ends.
import { post, request } from "../api.js";
import { h } from "../dom.js";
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
  const lineEnd = original.includes("\r\n") ? "\r\n" : "\n";
  return {
    element: field(binary ? "Body, as base64" : "Body", area),
    changes() {
      if (area.value === shown) return {};
      return binary ? { body_base64: area.value.replace(/\s/g, "") } : { body: area.value.replaceAll("\n", lineEnd) };
    },
  };
}

function propertyEditor(properties) {
  const list = h("div.field", null, h("span", null, "Properties"));
  const rows = new Set();
  function add(name, value) {
    const row = {
      original: name,
      name: h("input.mono", { value: name, readonly: name !== undefined, required: true, "aria-label": "Property name" }),
      value: h("input.mono", { value, "aria-label": "Property value" }),
    };
    row.shown = row.value.value;
    const element = h("div.pair", null, row.name, row.value, button("Remove", () => {
      rows.delete(row);
      element.remove();
    }));
    rows.add(row);
    list.append(element);
    return row;
  }
  for (const [name, value] of Object.entries(properties)) add(name, value);
  return {
    element: [list, h("div", null, button("Add a property", () => add().name.focus(), ".small"))],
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

export async function askEdit(message) {
  const body = await bodyEditor(message);
  const properties = propertyEditor(message.properties ?? {});
  ask({
    title: `Edit message ${message.id}`,
    body: [
      body.element, properties.element, reasonField(),
      h("div.fields", null, checkbox("redrive", "Redrive this version", "The original is kept either way.", true), newRoundField()),
    ],
    confirm: "Save",
    async submit({ reason, redrive, new_round }) {
      const edit = { generation: message.generation, ...body.changes(), ...properties.changes(), reason, redrive: Boolean(redrive), new_round: Boolean(redrive && new_round) };
      try {
        await post(`/messages/${message.id}/edit`, edit).finally(refresh);
      } catch (error) {
        if (error.status !== 409) throw error;
        throw new Error(`Not saved: someone else changed this message first. Copy what you need, then go back to see their version. (${error.message})`);
      }
      toast("good", redrive ? "Saved, and being redriven." : "Saved.");
    },
  });
}
