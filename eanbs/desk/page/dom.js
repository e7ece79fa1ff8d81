export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

// Strings become text nodes. Nothing on this page is ever parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const faint = (...children) => element("span", { className: "faint" }, ...children);
export const isolated = (words) => element("bdi", {}, words);
export const badge = (label) => element("b", { className: label ?? "" }, label ?? "withdrawn");
export const link = (href, words) => element("a", { href, target: "_blank", rel: "noopener noreferrer" }, words);
export const paragraph = (...children) => element("p", {}, ...children);
export const folded = (summary, ...children) => element("details", {}, element("summary", {}, faint(summary)), ...children);
export const joined = (parts) => parts.filter(Boolean).map((part, at) => (at ? [" · ", part] : part));

// A date that came without a time is stored as midnight in UTC, and stays that date in every zone.
export function moment(time) {
  const isDate = /^[\d-]{10}(T00:00:00\+00:00)?$/.test(time);
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", ...(isDate ? { timeZone: "UTC" } : { timeStyle: "short" }) });
}

const PARTS = { differs: "mark", hit: "mark", packaging: "bdi" };

// The server has cut a text into parts, and worked out its direction.
export function text({ parts, dir }, tag = "p") {
  const nodes = parts.map(([words, kind]) => (kind ? element(PARTS[kind], { className: kind }, words) : words));
  return element(tag, { className: "text", dir }, nodes.length ? nodes : faint("(no text)"));
}

export function withLinks(words) {
  const parts = words.split(/(https?:\/\/[^\s<>"]*[^\s<>".,;:!?)])/);
  return element("p", { className: "text note", dir: "auto" }, parts.map((part, at) => (at % 2 ? link(part, part) : part)));
}

// Asks in a focused field that Enter confirms, and does not take no for an answer.
export function ask(prompt, { type = "text", maxLength = 60, value = "" } = {}) {
  ui.prompt.textContent = prompt;
  Object.assign(ui.answer, { type, maxLength, value });
  ui.question.showModal();
  ui.answer.select();
  return new Promise((resolve) => {
    ui.question.onclose = () => (ui.answer.value.trim() ? resolve(ui.answer.value.trim()) : ui.question.showModal());
  });
}
