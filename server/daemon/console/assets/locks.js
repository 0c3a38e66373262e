// Each lock, with who holds it and who waits.

import { badge, card, empty, fill, h, note, pathLink, sessionLink, table } from "./dom.js";
import { count, duration, plural } from "./format.js";

function drawLock({ path, recipe, holders, waiters, contenders }, viewer) {
  const rows = contenders.map(({ name, mode, holds, session, ctime, label }, index) => [
    holds ? badge("holds", "good") : h("span.quiet", `waits, ${index - holders + 1}`),
    label?.text ? h("span.name", label.text) : h("span.name.quiet", name),
    mode,
    session ? sessionLink(session) : badge("no access"),
    ctime ? `${duration(viewer.nowMs - ctime)} ago` : "",
  ]);
  const rest = holders + waiters - contenders.length;
  const lock = card(
    [pathLink(path), badge(recipe)],
    h("span.quiet", `${plural(holders, "holder")}, ${count(waiters)} waiting`),
    table(["Place", "Contender", "Mode", "Session", ">Asked"], rows),
    rest > 0 && note(`${count(rest)} more are not shown.`),
  );
  lock.classList.add("lock");
  return lock;
}

export function locks({ query, filter }) {
  const body = h("div.stack");
  const refresh = async (get, viewer) => {
    const { total, locks } = await get("locks", query);
    const none = query.filter ? "No lock matches." : "No lock of Curator's or kazoo's is held.";
    fill(
      body,
      total ? locks.map((lock) => drawLock(lock, viewer)) : h("section.card", empty(none)),
      total > locks.length && note(`These are the ${locks.length} most contended of ${count(total)}; filter to find the rest.`),
    );
  };
  return { frame: [h("div.title", h("h1", "Locks"), filter("Filter by path")), body], refresh };
}
