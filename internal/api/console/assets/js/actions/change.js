// Changes that need only a confirmation and a reason.
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { selecting } from "../filter.js";
import { number, plural, sentence } from "../format.js";
import { t } from "../language.js";
import { ask, reasonField, scope } from "../ui/dialog.js";
import { refresh } from "../ui/live.js";
import { button, notice, toast } from "../ui/parts.js";

export const discard = {
  list: "/dead-letters", path: "discard", state: "parked", danger: true, releases: true,
  verb: t`Discard`, selected: t`Discard selected`, all: t`Discard all`,
  title: (what) => t`Discard ${what}`, done: (what) => t`Discarded ${what}.`,
  effect: t`A discarded message is not delivered. It can be restored until it is purged.`,
};
export const discardHandedBack = { ...discard, state: "handed_back", effect: t`This closes a message that its consumer has dealt with. If it returns after all, it is dropped.` };
export const restore = {
  list: "/dead-letters", path: "restore", state: "discarded",
  verb: t`Restore`, selected: t`Restore selected`, all: t`Restore all`,
  title: (what) => t`Restore ${what}`, done: (what) => t`Restored ${what}.`,
  effect: t`A restored message is parked again.`,
};
export const restoreHandedBack = { ...restore, state: "handed_back", effect: t`This parks a message again, for when its consumer never got it. If its consumer did get it, a redrive repeats it.` };
export const retryNow = {
  list: "/retries", path: "now",
  verb: t`Retry now`, selected: t`Retry selected now`, all: t`Retry all now`,
  title: (what) => t`Retry ${what}`, done: (what) => t`Made ${what} due.`,
  effect: t`This skips the rest of the wait. It does not lift a pause, or start a worker.`,
};
export const park = {
  list: "/retries", path: "park",
  verb: t`Park`, selected: t`Park selected`, all: t`Park all`,
  title: (what) => t`Park ${what}`, done: (what) => t`Parked ${what}.`,
  effect: t`A parked message gets no more retries, and stays in the DLQ.`,
};

export const reportFailure = (error) => toast("bad", sentence(error.message));

async function askChange(change, filter, changed, generation) {
  const inState = { ...filter, ...(change.state && { state: [change.state] }) };
  // With the service's present time, the change leaves alone what arrives while its question is open.
  const { now } = await get("/overview");
  const { count } = await get(`${change.list}/count`, inState);
  if (count === 0) {
    refresh();
    return toast("warn", t`Nothing was done: what is selected has changed since you saw it.`);
  }
  const { count: released } = change.releases ? await get("/dead-letters/blocking", inState) : { count: 0 };
  ask({
    title: change.title(plural(count, t`message`)),
    body: [
      scope(filter, change.effect),
      released > 0 && notice("warn", t`This releases ${plural(released, t`blocked message`)}`, t`They will be delivered without what is discarded.`),
      reasonField(change.danger),
    ],
    confirm: change.verb,
    danger: change.danger,
    async submit({ reason }) {
      const result = await post(`${change.list}/${change.path}`, { ...selecting(inState), as_of: now, generation, reason }).finally(refresh);
      const skipped = result.skipped > 0 && t`Skipped ${number(result.skipped)} that were being attempted or had just changed.`;
      const done = change.done(plural(result.changed, t`message`));
      toast(result.changed === count ? "good" : "warn", skipped ? `${done} ${skipped}` : done);
      changed?.();
    },
  });
}

/**
 * A button that applies one of the changes above to what filter matches. wording is "verb", "selected" or "all".
 * With the generation of one message, the change is refused if that has been changed meanwhile.
 */
export const changeButton = (change, filter, { classes = "", wording = "verb", changed = undefined, generation = undefined } = {}) =>
  button(change[wording], () => askChange(change, filter, changed, generation).catch(reportFailure), classes);

/** Asks for a reason and posts it to path. */
export function askControl({ title, effect, confirm, danger = false, path }) {
  ask({ title, confirm, danger, body: [h("p.muted", null, effect), reasonField()], submit: ({ reason }) => post(path, { reason }).then(refresh) });
}
