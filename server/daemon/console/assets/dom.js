// Building the page. A string only ever becomes a text node or an attribute's value.

// These would reorder or hide the text around them, and so let one name pass for another.
const INVISIBLE = /[\p{Bidi_Control}\u200b\u2060\ufeff]/gu;

function nodes(children) {
  const spelt = (text) => text.replace(INVISIBLE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const present = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(spelt(String(child)))));
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

/** Takes `tag.class`, then attributes if there are any, then children. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

/** Changes only what differs, so that a refresh keeps the selection and the scroll. The focus follows a link that moves. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  patch(parent, nodes(children));
  if (!focused?.href || focused.isConnected) return;
  const links = [...parent.querySelectorAll("a")].filter((link) => link.href === focused.href);
  links[0]?.focus({ preventScroll: true });
}

function patch(parent, fresh) {
  const present = [...parent.childNodes];
  fresh.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  present.slice(fresh.length).forEach((old) => old.remove());
}

export const address = (page, query = {}) => `#${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");

export const pathLink = (path, text = path) => h("a.name", { href: address("tree", { path }) }, text);

export const sessionLink = (id) => h("a.name", { href: address("session", { id }) }, id);

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const empty = (text) => h("p.empty", text);

export const note = (...text) => h("p.note", text);

/** For the members that could not be asked for their part of a page. */
export const unansweredNotice = (unanswered, consequence) =>
  unanswered.length > 0 && h("p.notice.warn", unanswered.map(({ member, why }) => `Member ${member} ${why}, so ${consequence}. `));

export const card = (title, aside, ...body) => h("section.card", h("div.heading", h("h2", title), aside), body);

export const facts = (pairs) => h("dl", pairs.filter(Boolean).map(([term, value]) => [h("dt", term), h("dd", value)]));

/** A heading that starts with `>` marks a column of numbers. */
export function table(headings, rows) {
  const cell = (tag) => (content, index) => h(headings[index].startsWith(">") ? `${tag}.number` : tag, content);
  const head = h("tr", headings.map((heading) => heading.replace(">", "")).map(cell("th")));
  return h("div.scroll", h("table", h("thead", head), h("tbody", rows.map((row) => h("tr", row.map(cell("td")))))));
}
