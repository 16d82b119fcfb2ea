// Shows an edited message's original beside what has changed since.
import { h } from "../dom.js";
import { t } from "../language.js";
import { sharedEnds } from "../text.js";
import { card, facts } from "./parts.js";

/**
 * @param {Record<string, string>} before
 * @param {Record<string, string>} after
 */
function propertyChanges(before, after) {
  const changed = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  return changed.length > 0 && h("div.padded", null, facts(changed.map((name) =>
    [name, h("code", null, name in before && h("del", null, before[name]), name in after && h("ins", null, after[name]))])));
}

/**
 * @param {string} before
 * @param {string} after
 */
function bodyChange(before, after) {
  const [was, is] = [[...before], [...after]];
  const { start, end } = sharedEnds(was, is);
  /** @param {string[]} characters */
  const middle = (characters) => characters.slice(start, characters.length - end).join("");
  return h("pre.body.text", { tabindex: 0 },
    was.slice(0, start).join(""), h("del", null, middle(was)), h("ins", null, middle(is)), was.slice(was.length - end).join(""));
}

/**
 * @param {{body?: string, properties?: Record<string, string>, revisions: {properties?: Record<string, string>}[]}} message
 * @param {string | null} original Null if either body is binary, or too large to show.
 */
export const changesCard = (message, original) => card(t`The original, and what changed`,
  original === null ? h("p.padded.muted", null, t`The bodies are binary or large. Download them to compare.`) : bodyChange(original, message.body ?? ""),
  propertyChanges(message.revisions[0].properties ?? {}, message.properties ?? {}));
