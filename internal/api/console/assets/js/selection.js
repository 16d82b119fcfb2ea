// The ticked rows of a list. They outlast a refresh, a reload and a change of page, but not a change of filter.

export class Selection {
  #name;
  /** @type {Map<number, string>} The state of each message when it was ticked, by its ID. */
  #states;

  /** @param {string} list Names the list and its filter. */
  constructor(list) {
    this.#name = `selection ${list}`;
    this.#states = new Map(JSON.parse(sessionStorage.getItem(this.#name) ?? "[]"));
  }

  /** @returns {{id: number, state: string}[]} */
  get rows() {
    return [...this.#states].map(([id, state]) => ({ id, state }));
  }

  /** @param {{id: number}} row */
  has({ id }) {
    return this.#states.has(id);
  }

  /**
   * @param {{id: number, state: string}[]} rows
   * @param {boolean} ticked
   */
  set(rows, ticked) {
    for (const { id, state } of rows) {
      if (ticked) this.#states.set(id, state);
      else this.#states.delete(id);
    }
    sessionStorage.setItem(this.#name, JSON.stringify([...this.#states]));
  }

  clear() {
    this.set(this.rows, false);
  }
}
