// Logging in, choosing the page, and keeping it fresh.
//
// A page is a function from its context to its lasting `frame`, and a `refresh` that fills the frame in.

import * as api from "./api.js";
import { doctor } from "./doctor.js";
import { address, fill, h } from "./dom.js";
import { ensemble } from "./ensemble.js";
import { locks } from "./locks.js";
import { session, sessions } from "./sessions.js";
import { tenants } from "./tenants.js";
import { tree } from "./tree.js";

const REFRESH_MS = 2000;
const TYPING_MS = 200;
const PAGES = new Map(Object.entries({ ensemble, tree, sessions, session, locks, tenants, doctor }));
const TABS = [
  ["ensemble", "Ensemble"],
  ["tree", "Tree"],
  ["sessions", "Sessions"],
  ["locks", "Locks"],
  ["tenants", "Tenants", (viewer) => viewer.superuser || viewer.tenant],
  ["doctor", "Doctor", (viewer) => viewer.superuser],
];

const byId = (id) => document.getElementById(id);

// Numbers the rounds of refreshing, so that a slow answer to an old one is dropped.
let round = 0;
let timer;

function say(id, message) {
  fill(byId(id), message);
  byId(id).hidden = !message;
}

function showLogin(message) {
  round += 1;
  byId("page").replaceChildren();
  byId("console").hidden = true;
  byId("login").hidden = false;
  byId("login").elements.user.focus();
  document.title = "quorate";
  say("login-failure", message);
}

function drawHeader(name, viewer) {
  const tabs = TABS.filter(([, , isShown]) => !isShown || isShown(viewer)).map(([tab, title]) =>
    h("a", { href: address(tab), "aria-current": tab.startsWith(name) ? "page" : "false" }, title),
  );
  fill(document.querySelector("nav"), tabs);
  fill(byId("viewer"), h("strong", viewer.user), ` on member ${viewer.member}`);
  byId("stale").hidden = viewer.serving;
  document.title = `quorate · member ${viewer.member}`;
}

function open() {
  if (!api.hasToken()) return showLogin();
  const [asked, search] = location.hash.slice(1).split("?");
  const name = PAGES.has(asked) ? asked : "ensemble";
  const query = Object.fromEntries(new URLSearchParams(search));

  const schedule = (delayMs) => {
    clearTimeout(timer);
    timer = setTimeout(refresh, delayMs, ++round);
  };

  async function refresh(mine) {
    if (mine !== round) return;
    if (document.hidden) return schedule(REFRESH_MS);
    const get = async (...request) => {
      const answer = await api.get(...request);
      if (mine !== round) throw new Error("superseded");
      return answer;
    };
    try {
      const viewer = await get("login");
      drawHeader(name, viewer);
      await page.refresh(get, viewer);
      say("failure");
      byId("page").className = "";
    } catch (error) {
      if (mine !== round) return;
      if (!(error instanceof api.Failure)) reportError(error);
      if (error.status === 401) return showLogin(error.message);
      say("failure", error.message);
      byId("page").className = "failed";
    }
    schedule(REFRESH_MS);
  }

  function filter(label) {
    const input = h("input", { type: "search", placeholder: label, "aria-label": label, value: query.filter ?? "" });
    input.addEventListener("input", () => {
      query.filter = input.value;
      delete query.after;
      history.replaceState(null, "", address(name, query));
      schedule(TYPING_MS);
    });
    return input;
  }

  const page = PAGES.get(name)({ query, filter });
  byId("page").replaceChildren(...page.frame);
  byId("login").hidden = true;
  byId("console").hidden = false;
  say("failure");
  scrollTo(0, 0);
  schedule(0);
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { user, password } = event.target.elements;
  try {
    await api.logIn(user.value, password.value);
    open();
  } catch (error) {
    say("login-failure", error.message);
  }
  password.value = "";
});

byId("log-out").addEventListener("click", () => {
  api.logOut().catch((error) => say("login-failure", error.message));
  history.replaceState(null, "", address("ensemble"));
  showLogin();
});

// Browsers count loopback as secure, and so a port-forward too.
byId("plain").hidden = isSecureContext;
addEventListener("hashchange", open);
open();
