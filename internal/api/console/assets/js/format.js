// Numbers, times and names as people read them.
import { isChinese, t, translatedName } from "./language.js";

export const number = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 || isChinese ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** Turns a stored name such as handed_back into "Handed back". */
export const label = (name) => translatedName(name) ?? sentence(name.replaceAll("_", " "));

export function size(bytes) {
  if (bytes < 1024) return plural(bytes, t`byte`);
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @type {[number, string][]} */
const units = [[86400, t`d`], [3600, t`h`], [60, t`min`]];

export function duration(milliseconds) {
  const seconds = Math.abs(milliseconds) / 1000;
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, t`s`];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export function relative(time) {
  const ahead = new Date(time).getTime() - Date.now();
  if (Math.abs(ahead) < 1000) return t`now`;
  return ahead > 0 ? t`in ${duration(ahead)}` : t`${duration(ahead)} ago`;
}

/** The time in the browser's zone, as 2026-05-01 03:04:05. */
export const local = (time) => new Date(time).toLocaleString("sv-SE");
