import { download, request } from "../api.js";
import { h } from "../dom.js";
import { number, plural, sentence } from "../format.js";
import { t } from "../language.js";
import { ask, checkbox, field, reasonField, scope, select } from "../ui/dialog.js";
import { routeSelect } from "../ui/filters.js";
import { refresh } from "../ui/live.js";
import { notice } from "../ui/parts.js";
import { table } from "../ui/table.js";

const formats = [["jsonl", t`JSON Lines: exact, and can be imported`], ["xlsx", t`Excel workbook`], ["csv", "CSV"]];

export function askExport(filter) {
  ask({
    title: t`Export dead letters`,
    body: [scope(filter, t`The file holds every match, with its body.`), field(t`Format`, select({ name: "format" }, formats))],
    confirm: t`Download`,
    submit: ({ format }, signal) => download("/dead-letters/export", { ...filter, format }, `dead-letters.${format}`, signal),
  });
}

function showImported({ added, already_present: present, bad, bad_rows: rows, incomplete, notes = [] }) {
  ask({
    title: bad || incomplete ? t`Not everything was imported` : t`Import finished`,
    body: [
      notice(bad || incomplete ? "warn" : "good", null, t`Added ${number(added)}, already present ${number(present)}, refused ${number(bad)}.`),
      incomplete && notice("bad", t`The file is incomplete`, t`It lacks lines of the export that it came from.`),
      notes.map((note) => notice("info", null, sentence(note))),
      bad > 0 && h("div.card", null, table([[t`Row`, ({ row }) => row], [t`Why it was refused`, ({ error }) => error, ".fill"]], rows)),
      bad > rows.length && h("p.muted", null, t`Only the first ${plural(rows.length, t`refused row`)} are listed.`),
    ],
  });
}

export function askImport() {
  ask({
    title: t`Import dead letters`,
    body: [
      field(t`File`, h("input", { type: "file", name: "file", required: true }), t`A Reprise export, or the RocketMQ dashboard's DLQ spreadsheet. Importing twice adds nothing.`),
      field(t`Route`, routeSelect(null, t`As the file says`, null, "")),
      reasonField(),
      h("details", null, h("summary", null, t`For the dashboard's spreadsheet`), h("div.stack", null,
        field(t`The dashboard server's time zone`, h("input", { name: "time_zone", placeholder: "Asia/Shanghai" }), t`Without it, the spreadsheet's times are left out.`),
        checkbox("trust_properties", t`Trust ambiguous properties`, t`Keep what is in brackets or quotes as one value.`))),
    ],
    confirm: t`Import`,
    async submit({ file, ...options }, signal) {
      const headers = { "Content-Type": "application/octet-stream" };
      const response = await request("/dead-letters/import", options, { method: "POST", headers, body: file, signal }).finally(refresh);
      showImported(await response.json());
    },
  });
}
