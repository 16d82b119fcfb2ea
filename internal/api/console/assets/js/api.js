// Calls the HTTP API as the signed-in person.
import { t } from "./language.js";

/** A refusal by the service, or, with status 0, no answer at all. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// The service names a field by its place in the request, as in "body.filter.since:".
const fieldPath = /\b(?:body|query|path)\.(?:filter\.)?(\w+:)/g;

/** Builds a path and query, leaving out empty values and repeating the name for an array. */
export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().filter(Boolean).map((value) => [name, value]));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export async function request(path, query, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = {
    ...options.headers,
    ...(token && { Authorization: `Bearer ${token}` }),
    "Reprise-Actor": encodeURIComponent(localStorage.getItem("actor") ?? "console"),
  };
  const response = await fetch(url(`/v1${path}`, query), { ...options, headers }).catch(() => {
    const caution = options.method === "POST" ? " " + t`The change may have been made: see the audit trail before you repeat it.` : "";
    throw new Problem(0, t`No answer from Reprise. Check that the service is running.` + caution);
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  // A proxy in front of the service answers in its own format.
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail?.replace(fieldPath, "$1") ?? t`The service answered with HTTP ${response.status}.`);
}

export async function get(path, query, signal) {
  return (await request(path, query, { signal })).json();
}

export async function post(path, body) {
  return (await request(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) })).json();
}

/** Saves a response as a file. A plain link would not carry the token. */
export async function download(path, query, name, signal) {
  const href = URL.createObjectURL(await (await request(path, query, { signal })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
