// Logging in, choosing the page, and keeping it fresh.
//
// A page is a function from its context to its lasting `frame`, and a `refresh` that fills the frame in. It may say
// that it `isOneOff`, and so is filled in once, or that it `isLocal`, and so is true even without a quorum.

import * as api from "./api.js";
import { activity } from "./activity.js";
import { doctor } from "./doctor.js";
import { address, fill, h } from "./dom.js";
import { ensemble } from "./ensemble.js";
import { Freshness, say } from "./freshness.js";
import { history as nodeHistory } from "./history.js";
import { locks } from "./locks.js";
import { session, sessions } from "./sessions.js";
import { tenants } from "./tenants.js";
import { tree } from "./tree.js";

const REFRESH_MS = 2000;
const TICK_MS = 500;
const TYPING_MS = 200;
const PAGES = new Map(Object.entries({ ensemble, activity, tree, history: nodeHistory, sessions, session, locks, tenants, doctor }));
const TABS = [
  ["ensemble", "Ensemble"],
  ["activity", "Activity"],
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
let freshness = null;

function showLogin(message) {
  round += 1;
  if (freshness) freshness.isShown = false;
  freshness = null;
  byId("page").replaceChildren();
  byId("console").hidden = true;
  byId("login").hidden = false;
  byId("login").elements.user.focus();
  document.title = "quorate";
  say("login-failure", message);
}

function drawHeader(name, viewer) {
  const tabs = TABS.filter(([, , isShown]) => !isShown || isShown(viewer)).map(([tab, title]) =>
    h("a", { href: address(tab), "aria-current": tab.startsWith(name === "history" ? "tree" : name) ? "page" : "false" }, title),
  );
  fill(document.querySelector("nav"), tabs);
  fill(byId("viewer"), h("strong", viewer.user), ` on member ${viewer.member}`);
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
      const viewer = await own.ask(api.getViewer);
      if (mine !== round) return;
      drawHeader(name, viewer);
      if (!isFilled || !page.isOneOff) {
        await page.refresh(get, viewer);
        isFilled = true;
        own.refreshed(viewer);
      } else {
        own.failed(null);
      }
    } catch (error) {
      if (mine !== round) return;
      if (!(error instanceof api.Failure)) reportError(error);
      if (error.status === 401) return showLogin(error.message);
      own.failed(error);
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

  function reload() {
    isFilled = false;
    schedule(0);
  }

  const page = PAGES.get(name)({ query, filter, reload });
  const own = new Freshness(page, freshness);
  let isFilled = false;
  freshness = own;
  const wasInHeader = document.querySelector("header").contains(document.activeElement);
  byId("page").replaceChildren(...page.frame);
  byId("login").hidden = true;
  byId("console").hidden = false;
  own.draw();
  // The link that was followed is gone, and the keyboard would have to start again from the top.
  if (!wasInHeader) byId("page").focus({ preventScroll: true });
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

// A page's own request may take long even on a healthy member, so meanwhile the member is asked something quick. The
// page's next round deals with any failure.
setInterval(() => {
  if (document.hidden || !freshness) return;
  if (freshness.isDue) freshness.ask(api.getViewer).catch(() => {});
  freshness.draw();
}, TICK_MS);
document.addEventListener("visibilitychange", () => freshness?.draw());

// Browsers count loopback as secure, and so a port-forward too.
byId("plain").hidden = isSecureContext;
addEventListener("hashchange", open);
open();
