// A redrive of many begins as a preview, which freezes the selection; the job's page starts it.
import { post } from "../api.js";
import { h } from "../dom.js";
import { selecting } from "../filter.js";
import { t } from "../language.js";
import { go } from "../router.js";
import { ask, checkbox, field, reasonField, scope } from "../ui/dialog.js";
import { refresh } from "../ui/live.js";
import { toast } from "../ui/parts.js";

const numberOf = (text) => (text === "" ? undefined : Number(text));

export const newRoundField = () => checkbox("new_round", t`Start a new round of retries`, t`Otherwise a message that fails again is parked at once.`);

/** previewed, if given, is called once the selection is frozen. */
export function askRedrive(filter, previewed = null) {
  const amount = (name, attributes) => h("input", { name, type: "number", min: 0, ...attributes });
  ask({
    title: t`Redrive dead letters`,
    body: [
      scope(filter, t`The preview freezes what is parked now. Nothing is sent until you start the job.`),
      reasonField(),
      h("div.fields", null,
        field(t`Canary`, amount("canary", { placeholder: "12" }), t`Tried first; 0 for none.`),
        field(t`Messages a second`, amount("rate", { step: "any", placeholder: t`No limit` }), t`Spares a weak target.`),
        field(t`Stop above (%)`, amount("stop", { max: 100, placeholder: "50" }), t`Share of recent failures.`)),
      newRoundField(),
      h("details", null, h("summary", null, t`For a route that hands back to a consumer group`),
        field(t`Seconds to wait for returns`, amount("wait", { placeholder: "30" }), t`A canary that stays away this long counts as a success.`)),
    ],
    confirm: t`Preview`,
    async submit({ reason, canary, rate, stop, wait, new_round }) {
      const job = await post("/jobs", {
        ...selecting(filter), reason, canary: numberOf(canary), rate: numberOf(rate),
        return_wait_seconds: numberOf(wait), stop_ratio: numberOf(stop && Number(stop) / 100), new_round: Boolean(new_round),
      });
      previewed?.();
      go(`/jobs/${job.id}`);
    },
  });
}

/** Redrives the version of a message that is on the page, or reports that it has changed. */
export function askRedriveOne({ id, generation }) {
  ask({
    title: t`Redrive message ${id}`,
    body: [reasonField(), newRoundField()],
    confirm: t`Redrive`,
    async submit({ reason, new_round }) {
      await post(`/messages/${id}/edit`, { generation, redrive: true, new_round: Boolean(new_round), reason }).finally(refresh);
      toast("good", t`The message is queued for delivery.`);
    },
  });
}
