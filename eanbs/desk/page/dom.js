export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

// Strings become text nodes. Nothing on this page is ever parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const faint = (...children) => element("span", { className: "faint" }, ...children);
export const text = (words) => element("p", { className: "text", dir: "auto" }, words);
export const isolated = (words) => element("bdi", {}, words);
export const badge = (label) => element("b", { className: label ?? "" }, label ?? "withdrawn");
export const link = (href, words) => element("a", { href, target: "_blank", rel: "noopener noreferrer" }, words);
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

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
