// Requests to the member. The token lasts as long as the tab.

const TOKEN = "quorate-token";
const TIMEOUT_MS = 60_000;
/** A connection to a machine that has gone would otherwise hide that the member is back. */
const PROMPT_TIMEOUT_MS = 10_000;

export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(method, route, body, timeoutMs = TIMEOUT_MS) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`api/${route}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Failure(0, "This member does not answer.");
  });
  const answer = await response.json().catch(() => null);
  if (response.status === 401) sessionStorage.removeItem(TOKEN);
  if (response.ok && answer) return answer;
  throw new Failure(response.status, answer?.error ?? `The request failed with status ${response.status}.`);
}

export const get = (route, query = {}) => call("GET", `${route}?${new URLSearchParams(query)}`);

export const getViewer = () => call("GET", "login", undefined, PROMPT_TIMEOUT_MS);

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export async function logIn(user, password) {
  sessionStorage.setItem(TOKEN, (await call("POST", "login", { user, password }, PROMPT_TIMEOUT_MS)).token);
}

export function logOut() {
  const closing = call("DELETE", "login");
  sessionStorage.removeItem(TOKEN);
  return closing;
}
