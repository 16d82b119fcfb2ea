// A redrive of many begins as a preview, which freezes the selection; the job's page starts it.
import { post } from "../api.js";
import { h } from "../dom.js";
import { selecting } from "../filter.js";
import { go } from "../router.js";
import { ask, checkbox, field, reasonField, scope } from "../ui/dialog.js";
import { refresh } from "../ui/live.js";
import { toast } from "../ui/parts.js";

const numberOf = (text) => (text === "" ? undefined : Number(text));

export const newRoundField = () => checkbox("new_round", "Start a new round of retries", "Otherwise a message that fails again is parked at once.");

export function askRedrive(filter) {
  const amount = (name, attributes) => h("input", { name, type: "number", min: 0, ...attributes });
  ask({
    title: "Redrive dead letters",
    body: [
      scope(filter, "The preview freezes what is parked now. Nothing is sent until you start the job."),
      reasonField(),
      h("div.fields", null,
        field("Canary", amount("canary", { placeholder: "12" }), "Tried first; 0 for none."),
        field("Messages a second", amount("rate", { step: "any", placeholder: "No limit" }), "Spares a weak target."),
        field("Stop above (%)", amount("stop", { max: 100, placeholder: "50" }), "Share of recent failures.")),
      newRoundField(),
      h("details", null, h("summary", null, "For a route that hands back to a consumer group"),
        field("Seconds to wait for returns", amount("wait", { placeholder: "30" }), "A canary that stays away this long counts as a success.")),
    ],
    confirm: "Preview",
    async submit({ reason, canary, rate, stop, wait, new_round }) {
      const job = await post("/jobs", {
        ...selecting(filter), reason, canary: numberOf(canary), rate: numberOf(rate),
        return_wait_seconds: numberOf(wait), stop_ratio: numberOf(stop && stop / 100), new_round: Boolean(new_round),
      });
      go(`/jobs/${job.id}`);
    },
  });
}

/** Redrives the version of a message that is on the page, or reports that it has changed. */
export function askRedriveOne({ id, generation }) {
  ask({
    title: `Redrive message ${id}`,
    body: [reasonField(), newRoundField()],
    confirm: "Redrive",
    async submit({ reason, new_round }) {
      await post(`/messages/${id}/edit`, { generation, redrive: true, new_round: Boolean(new_round), reason }).finally(refresh);
      toast("good", "The message is being redriven.");
    },
  });
}
