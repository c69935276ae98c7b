// Requests to the server. Addresses are relative, so each carries the token that is in the page's own.
import { update } from "./state.js";

// The server has understood, and says no.
export class Refusal extends Error {}
// It may work when it is tried again.
export class Unavailable extends Error {}

export const addressOf = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;
export const get = async (path, query) => (await send(addressOf(path, query))).json();
export const post = async (path, body = {}) =>
  (await send(path, { method: "POST", body: JSON.stringify(body) })).json();

async function send(address, options) {
  const response = await fetch(address, options).catch(() => null);
  // A server that was started again has another token.
  const isOnline = response !== null && response.status !== 403;
  update({ isOnline });
  if (!isOnline) throw new Unavailable("the workbench has stopped");
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "eojev met a fault; its terminal has the details" }));
  throw response.status === 503 ? new Unavailable(error) : new Refusal(error);
}

// A browser opens six connections to a server. Tiles keep to a few, so that a label never waits for one.
export class Lane {
  #free;
  #waiting = [];

  constructor(width) {
    this.#free = width;
  }

  // Gives null if the reply is no longer wanted by the time that it is its turn.
  async fetch(address, isWanted) {
    if (this.#free > 0) this.#free--;
    else await new Promise((resume) => this.#waiting.push(resume));
    try {
      return isWanted() ? await (await send(address)).arrayBuffer() : null;
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    }
  }
}
