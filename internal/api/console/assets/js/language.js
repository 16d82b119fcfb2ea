// The console's language: the one that the person chose, or else the first of the browser's that it has.
import { names, phrases } from "./zh.js";

const preferred = [localStorage.getItem("language") ?? "", ...navigator.languages].find((tag) => /^(en|zh)\b/.test(tag));

export const isChinese = preferred?.startsWith("zh") ?? false;

/**
 * Tags a template of the console's own words, and gives it in the language. In zh.js, {0} stands for its first value.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 * @returns {string}
 */
export function t(parts, ...values) {
  const english = parts.reduce((joined, part, i) => `${joined}{${i - 1}}${part}`);
  const phrase = (isChinese && phrases[english]) || english;
  return phrase.replace(/\{(\d+)\}/g, (_, i) => String(values[Number(i)]));
}

/**
 * Translates a stored name, such as handed_back.
 * @param {string} name
 * @returns {string | undefined} Nothing in English, or for a name from a later release.
 */
export const translatedName = (name) => (isChinese && Object.hasOwn(names, name) ? names[name] : undefined);

/** Phrases are chosen as the modules load, so this loads them again. */
export function switchLanguage() {
  localStorage.setItem("language", isChinese ? "en" : "zh");
  location.reload();
}
