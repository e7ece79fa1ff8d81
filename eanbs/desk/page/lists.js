import { addressOf, here } from "./address.js";
import { count, element, faint, isolated, paragraph, text, ui } from "./dom.js";
import { said } from "./evidence.js";

const EMPTY = {
  todo: "Nothing is left for you within the budget.",
  confirm: "No new copy of a checked claim is waiting.",
  disputed: "There is no disagreement for you to settle.",
  beyond: "No more cards are waiting.",
};

export function showLists({ counts, entries, listed, latest, track_record }, inHand) {
  const { list, q } = here();
  for (const tab of ui.views.children) {
    tab.ariaCurrent = String(tab.dataset.view === list && !q);
    tab.classList.toggle("none", counts[tab.dataset.view] === 0 && tab.dataset.view !== "todo");
    tab.firstElementChild?.replaceChildren(counts[tab.dataset.view].toLocaleString("en"));
  }
  const isHeld = entries.some((entry) => entry.holder);
  document.querySelector(".empty span")?.replaceChildren(q ? "No more cards have these words." : isHeld ? "Colleagues have the cards that are left in hand." : EMPTY[list]);
  ui.listTitle.textContent = q ? `Found on ${count(listed, "card")}` : listed > entries.length ? `The next ${entries.length} in this list` : "In this list";
  showEntries(ui.entries, entries.map((entry) => ({ ...entry, href: addressOf({ list, q, card: entry.card }), inHand: entry.card === inHand })));
  if (latest) showEntries(ui.latest, latest.map((entry) => ({ ...entry, href: addressOf({ post: entry.post }) })));
  if (track_record) ui.record.replaceChildren(...track_record.map((sentence) => paragraph(sentence)));
}

function showEntries(list, entries) {
  if (list.shown === JSON.stringify(entries)) return; // Redrawing would swallow a click that is under way.
  list.shown = JSON.stringify(entries);
  const rows = entries.map((entry) => {
    const status = [said(entry.marks), entry.holder && faint(isolated(entry.holder), " is on it")];
    return element("li", {}, element("a", { href: entry.href, ariaCurrent: String(Boolean(entry.inHand)) }, text(entry.text, "span"), status));
  });
  list.replaceChildren(...(rows.length ? rows : [element("li", {}, faint("None"))]));
}
