import { download, request } from "../api.js";
import { h } from "../dom.js";
import { number, plural, sentence } from "../format.js";
import { ask, checkbox, field, reasonField, scope, select } from "../ui/dialog.js";
import { routeSelect } from "../ui/filters.js";
import { refresh } from "../ui/live.js";
import { notice } from "../ui/parts.js";
import { table } from "../ui/table.js";

const formats = [["jsonl", "JSON Lines: exact, and can be imported"], ["xlsx", "Excel workbook"], ["csv", "CSV"]];

export function askExport(filter) {
  ask({
    title: "Export dead letters",
    body: [scope(filter, "The file holds every match, with its body."), field("Format", select({ name: "format" }, formats))],
    confirm: "Download",
    submit: ({ format }, signal) => download("/dead-letters/export", { ...filter, format }, `dead-letters.${format}`, signal),
  });
}

function showImported({ added, already_present: present, bad, bad_rows: rows, incomplete, notes = [] }) {
  ask({
    title: "Import finished",
    body: [
      notice(bad || incomplete ? "warn" : "good", null, `Added ${number(added)}, already present ${number(present)}, refused ${number(bad)}.`),
      incomplete && notice("bad", "The file is incomplete", "It lacks lines of the export that it came from."),
      notes.map((note) => notice("info", null, sentence(note))),
      bad > 0 && h("div.card", null, table([["Row", ({ row }) => row], ["Why it was refused", ({ error }) => error, ".fill"]], rows)),
      bad > rows.length && h("p.muted", null, `Only the first ${plural(rows.length, "refused row")} are listed.`),
    ],
  });
}

export function askImport() {
  ask({
    title: "Import dead letters",
    body: [
      field("File", h("input", { type: "file", name: "file", required: true }), "A Reprise export, or the RocketMQ dashboard's DLQ spreadsheet. Importing twice adds nothing."),
      field("Route", routeSelect(null, "As the file says", null, "")),
      reasonField(),
      h("details", null, h("summary", null, "For the dashboard's spreadsheet"), h("div.stack", null,
        field("The dashboard server's time zone", h("input", { name: "time_zone", placeholder: "Asia/Shanghai" }), "Without it, the spreadsheet's times are left out."),
        checkbox("trust_properties", "Trust ambiguous properties", "Keep what is in brackets or quotes as one value."))),
    ],
    confirm: "Import",
    async submit({ file, ...options }, signal) {
      const headers = { "Content-Type": "application/octet-stream" };
      const response = await request("/dead-letters/import", options, { method: "POST", headers, body: file, signal }).finally(refresh);
      showImported(await response.json());
    },
  });
}
