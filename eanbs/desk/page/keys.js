import { ui } from "./dom.js";

// `actions` has a function for each key. The digits call `onDigit`.
export function listenToKeys(actions, onDigit) {
  addEventListener("keydown", (event) => {
    if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey || ui.question.open) return;
    if (event.target === ui.search || event.target === ui.note) return leaveField(event);
    if (event.repeat && event.target.closest("footer")) event.preventDefault(); // A held Enter would click again.
    if (event.repeat || event.target.closest("#filters")) return;
    // A layout without Latin letters gives other characters, so there the key's place counts.
    const key = /^[ -~]$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
    if (ui.viewer.open) return key === "p" && ui.viewer.close();
    const action = /^[1-9]$/.test(key) ? () => onDigit(Number(key)) : Object.hasOwn(actions, key) && actions[key];
    if (!action || (ui.work.hidden && key !== "/")) return;
    event.preventDefault();
    action();
  });
}

function leaveField(event) {
  if ((event.key !== "Enter" || event.shiftKey) && event.key !== "Escape") return;
  event.preventDefault();
  ui.card.focus({ preventScroll: true });
}
