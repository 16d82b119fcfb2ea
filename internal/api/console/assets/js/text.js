// Compares two versions of a text.

/**
 * Counts the items that two sequences share at their start, and then at their end.
 * @param {ArrayLike<string>} a
 * @param {ArrayLike<string>} b
 * @returns {{start: number, end: number}}
 */
export function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  return { start, end };
}

/**
 * Gives each line of an edited text the ending that it had in the original, since a text area makes them all \n.
 * @param {string} original
 * @param {string} edited
 * @returns {string}
 */
export function withOriginalLineEnds(original, edited) {
  const lineEnd = /\r\n|\r|\n/g;
  const endings = original.match(lineEnd) ?? [];
  const before = original.split(lineEnd);
  const after = edited.split("\n");
  const { end } = sharedEnds(before, after);
  return after.map((line, i) => {
    if (i === after.length - 1) return line;
    const was = i >= after.length - end ? i + before.length - after.length : i;
    return line + (endings[was] ?? endings.at(-1) ?? "\n");
  }).join("");
}

/**
 * @param {string} text
 * @returns {boolean}
 */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
