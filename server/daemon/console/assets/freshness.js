// Whether what the page shows is still true, and the notices that say so.
//
// A frozen member refuses no request: it just never answers. So this goes by the clock, and not by failures.

import { fill } from "./dom.js";
import { duration, members } from "./format.js";

/** How long the member may take over a request that costs it nothing. */
const SILENT_AFTER_MS = 2500;
const ASK_AFTER_MS = 2500;
const STALE_AFTER_MS = 6000;

const byId = (id) => document.getElementById(id);

export function say(id, message) {
  fill(byId(id), message);
  byId(id).hidden = !message;
}

function trouble(viewer) {
  const silent = viewer.silent.length ? `No answer from ${members(viewer.silent)}. ` : "";
  if (viewer.current) return silent && `${silent}The ensemble has a quorum.`;
  const cause = viewer.hearsQuorum ? "is not in step with a leader" : "cannot reach a quorum";
  return `${silent}Member ${viewer.member} ${cause}, so what it shows may be out of date.`;
}

/** Of one opening of one page. */
export class Freshness {
  /** As the member last described it. */
  viewer = null;
  isShown = true;
  #heardAt = Date.now();
  /** When the oldest request for the viewer that is still unanswered was sent. */
  #askedAt = null;
  #isRefused = false;
  #failure = null;
  /** The moment that the page's data describes. */
  #dataAt = null;
  #wasBehind = false;
  #page;

  /** What is known of the member carries over from the `previous` page. */
  constructor(page, previous) {
    this.#page = page;
    if (!previous) return;
    previous.isShown = false;
    this.viewer = previous.viewer;
    [this.#heardAt, this.#askedAt, this.#isRefused] = [previous.#heardAt, previous.#askedAt, previous.#isRefused];
  }

  /** Whether the member should be asked again, to see that it still answers. */
  get isDue() {
    return this.#askedAt === null && Date.now() - this.#heardAt > ASK_AFTER_MS;
  }

  async ask(request) {
    this.#askedAt ??= Date.now();
    try {
      this.viewer = await request();
      [this.#heardAt, this.#askedAt, this.#isRefused] = [Date.now(), null, false];
      return this.viewer;
    } catch (error) {
      if (error.status === 0) this.#isRefused = true;
      else [this.#heardAt, this.#askedAt, this.#isRefused] = [Date.now(), null, false];
      throw error;
    } finally {
      this.draw();
    }
  }

  refreshed(viewer) {
    this.#failure = null;
    this.#wasBehind = !viewer.current && !this.#page.isLocal;
    this.#dataAt = Date.now() - (this.#wasBehind ? (viewer.confirmedAgoMs ?? NaN) : 0);
    this.draw();
  }

  /** With `null`, the failure is over, though the data is no newer. */
  failed(error) {
    this.#failure = error;
    this.draw();
  }

  draw() {
    if (!this.isShown) return;
    const [now, viewer] = [Date.now(), this.viewer];
    const isSilent = this.#isRefused || now - (this.#askedAt ?? now) > SILENT_AFTER_MS;
    const who = viewer ? `Member ${viewer.member}, which serves this page,` : "The member that serves this page";
    const silence = `${who} does not answer. Another member's console can tell whether there is a quorum.`;
    say("failure", isSilent ? silence : this.#failure?.message);
    say("trouble", !isSilent && viewer && trouble(viewer));

    const ageMs = now - this.#dataAt;
    const isOverdue = ageMs > STALE_AFTER_MS && !this.#page.isOneOff;
    const isStale = this.#dataAt !== null && (isSilent || this.#failure !== null || this.#wasBehind || isOverdue);
    const age = Number.isNaN(ageMs) ? "of unknown age" : `${duration(ageMs)} old`;
    const isAged = this.#dataAt !== null && ageMs > STALE_AFTER_MS;
    say("age", isStale ? `Stale: this data is ${age}.` : isAged && `This result is ${age}.`);
    byId("age").classList.toggle("warn", isStale);
    byId("page").classList.toggle("stale", isStale);
    if (isSilent) this.#page.drawSilence?.(now - this.#heardAt);
  }
}
