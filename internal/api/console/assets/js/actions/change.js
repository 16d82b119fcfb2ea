// Changes that need only a confirmation and a reason.
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { selecting } from "../filter.js";
import { number, plural, sentence } from "../format.js";
import { ask, reasonField, scope } from "../ui/dialog.js";
import { refresh } from "../ui/live.js";
import { button, notice, toast } from "../ui/parts.js";

export const discard = { verb: "Discard", done: "Discarded", list: "/dead-letters", path: "discard", state: "parked", danger: true, releases: true, effect: "A discarded message is not delivered. It can be restored until it is purged." };
export const discardHandedBack = { ...discard, state: "handed_back", effect: "This closes a message that its consumer has dealt with. If it returns after all, it is dropped." };
export const restore = { verb: "Restore", done: "Restored", list: "/dead-letters", path: "restore", state: "discarded", effect: "A restored message is parked again." };
export const restoreHandedBack = { ...restore, state: "handed_back", effect: "This parks a message again, for when its consumer never got it. If its consumer did get it, a redrive repeats it." };
export const retryNow = { verb: "Retry", done: "Retrying", list: "/retries", path: "now", effect: "This skips the rest of the wait." };
export const park = { verb: "Park", done: "Parked", list: "/retries", path: "park", effect: "A parked message gets no more retries, and stays in the DLQ." };

export const reportFailure = (error) => toast("bad", sentence(error.message));

async function askChange(change, filter, changed) {
  const inState = { ...filter, ...(change.state && { state: [change.state] }) };
  // With the service's present time, the change leaves alone what arrives while its question is open.
  const { now } = await get("/overview");
  const { count } = await get(`${change.list}/count`, inState);
  if (count === 0) return toast("warn", `Nothing that is selected is ${change.state ?? "waiting"} any more.`);
  const { count: released } = change.releases ? await get("/dead-letters/blocking", inState) : { count: 0 };
  ask({
    title: `${change.verb} ${plural(count, "message")}`,
    body: [
      scope(filter, change.effect),
      released > 0 && notice("warn", `This releases ${plural(released, "blocked message")}`, "They will be delivered without what is discarded."),
      reasonField(change.danger),
    ],
    confirm: change.verb,
    danger: change.danger,
    async submit({ reason }) {
      const result = await post(`${change.list}/${change.path}`, { ...selecting(inState), as_of: now, reason });
      const skipped = result.skipped ? ` Skipped ${number(result.skipped)} that were being attempted or had just changed.` : "";
      toast(skipped ? "warn" : "good", `${change.done} ${plural(result.changed, "message")}.${skipped}`);
      changed?.();
      refresh();
    },
  });
}

/** A button that applies one of the changes above to what filter matches. */
export const changeButton = (change, filter, { classes = "", suffix = "", changed } = {}) =>
  button(change.verb + suffix, () => askChange(change, filter, changed).catch(reportFailure), classes);

/** Asks for a reason and posts it to path. */
export function askControl({ title, effect, confirm, danger, path }) {
  ask({ title, confirm, danger, body: [h("p.muted", null, effect), reasonField()], submit: ({ reason }) => post(path, { reason }).then(refresh) });
}
