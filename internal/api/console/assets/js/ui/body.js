// Shows a message's body as JSON, text or hex.
import { h } from "../dom.js";
import { t } from "../language.js";
import { isJSON } from "../text.js";

const hexBytes = 16 * 1024;
// Indentation grows with the square of the depth, so deeper JSON is shown as it came.
const maxDepth = 40;
const maxColouredTokens = 20_000;
const jsonToken = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

/** Indents JSON token by token, so that numbers, escapes, key order and repeated keys stay as they were sent. Null if it cannot. */
function prettyJSON(text) {
  if (!isJSON(text)) return null;
  const tokens = text.match(jsonToken);
  const parts = [];
  let depth = 0;
  const newline = () => `\n${"  ".repeat(depth)}`;
  for (const [i, token] of tokens.entries()) {
    if (token === "{" || token === "[") {
      if (++depth > maxDepth) return null;
      parts.push(token + newline());
    } else if (token === "}" || token === "]") {
      depth--;
      parts.push(newline() + token);
    } else if (token === "," || token === ":") {
      parts.push(token + (token === "," ? newline() : " "));
    } else {
      const kind = tokens[i + 1] === ":" ? "key" : token[0] === '"' ? "string" : "literal";
      parts.push(tokens.length > maxColouredTokens ? token : h(`span.json-${kind}`, null, token));
    }
  }
  return tokens.length > maxColouredTokens ? parts.join("") : parts;
}

function hexDump(bytes) {
  const hex = (value, width) => value.toString(16).padStart(width, "0");
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : "."));
    lines.push(`${hex(offset, 6)}  ${row.map((byte) => hex(byte, 2)).join(" ").padEnd(47)}  ${letters.join("")}`);
  }
  return lines.join("\n");
}

/** The ways to show a message's body, best first: each has a kind, a name, its content, and how many bytes that covers. */
export function bodyViews({ body = "", body_base64: base64, body_cut: cut }) {
  const bytes = base64 ? Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)) : new TextEncoder().encode(body);
  const pretty = !cut && prettyJSON(body);
  const start = bytes.subarray(0, hexBytes);
  return [
    pretty && { kind: "json", name: "JSON", content: pretty, covers: bytes.length },
    !base64 && { kind: "text", name: t`Text`, content: body, covers: bytes.length },
    { kind: "hex", name: t`Hex`, content: hexDump(start), covers: start.length },
  ].filter(Boolean);
}
