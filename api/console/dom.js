// Builds the page from nodes. A string only ever becomes text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat().filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

export const el = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that focus and selections outlive a refresh.
export function render(parent, ...children) {
  const wanted = present(children);
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (!old.cloneNode().isEqualNode(next.cloneNode())) old.replaceWith(next);
    else if (old instanceof Element) {
      old.onclick = next.onclick;
      render(old, ...next.childNodes);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
export const code = (text) => el("code", {}, text);
export const small = (...children) => el("small", {}, ...children);
export const title = (text, ...rest) => el("div", { class: "title" }, el("h2", {}, text), ...rest);
export const link = (url, text) => /^https?:\/\//.test(url) && el("a", { href: url, target: "_blank", rel: "noreferrer" }, text);
export const button = (verb, subject, onclick) => Object.assign(el("button", { "aria-label": `${verb} ${subject}` }, verb), { onclick });

// A cell is a node, a string or a list of them.
export function table(headings, rows, ifEmpty) {
  if (!rows.length) return el("p", { class: "empty" }, ifEmpty);
  return el("table", {},
    el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))))));
}

export function notify(tone, text) {
  render(byId("notice"), text && el("p", { class: tone }, text, button("Dismiss", "this notice", () => notify())));
}
