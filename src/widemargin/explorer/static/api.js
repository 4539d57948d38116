// Requests to the local server.

const SLOW_FIT_MS = 250; // A fit that takes longer is cancelled by a newer request.
const headers = { Authorization: `Bearer ${encodeURIComponent(new URLSearchParams(location.search).get("token"))}` };

// Resolves to the response's JSON, or to { error }.
export async function postMessage(route, message = {}, signal = undefined) {
  let response;
  try {
    response = await fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(message), signal });
  } catch {
    return { error: "The server has stopped. Run widemargin explore again." };
  }
  if (response.status === 403) return { error: "This page's token is no longer valid. Open the URL that widemargin explore printed." };
  return response.json().catch(() => ({ error: `The server responded with ${response.status} ${response.statusText}.` }));
}

// Keeps one fit in flight. Of the requests made meanwhile, only the latest is sent.
export class FitScheduler {
  #clientId = crypto.randomUUID();
  #serial = 0;
  #inFlight = null;
  #pendingRequest = null;

  constructor({ onResponse, onSlowFit }) {
    Object.assign(this, { onResponse, onSlowFit });
  }

  get isBusy() {
    return this.#inFlight !== null;
  }

  requestFit(request) {
    this.#pendingRequest = request;
    if (!this.#inFlight || this.#inFlight.isSlow) this.#sendPending();
  }

  async #sendPending() {
    const request = this.#pendingRequest;
    const fit = { controller: new AbortController(), isSlow: false };
    this.#inFlight?.controller.abort();
    this.#inFlight = fit;
    this.#pendingRequest = null;
    setTimeout(() => this.#pollStatus(fit), SLOW_FIT_MS);
    const response = await postMessage("fit", { clientId: this.#clientId, serial: ++this.#serial, ...request }, fit.controller.signal);
    if (fit !== this.#inFlight) return;
    this.#inFlight = null;
    if (this.#pendingRequest) this.#sendPending();
    this.onResponse(response, request);
  }

  async #pollStatus(fit) {
    if (fit !== this.#inFlight) return;
    fit.isSlow = true;
    if (this.#pendingRequest) return this.#sendPending();
    const { compiling } = await postMessage("status");
    if (fit !== this.#inFlight) return;
    this.onSlowFit(compiling);
    setTimeout(() => this.#pollStatus(fit), SLOW_FIT_MS);
  }
}
