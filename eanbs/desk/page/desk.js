import { Card } from "./card.js";
import { count, element, faint, isolated, ui } from "./dom.js";
import { said } from "./evidence.js";
import { askName, send } from "./server.js";

const POLL_MILLISECONDS = 2000;
const DOUBLE_PRESS_MILLISECONDS = 300;
const EMPTY = {
  todo: "Nothing is left for you within the budget.",
  confirm: "No new copy of a checked claim is waiting.",
  disputed: "There is no disagreement for you to settle.",
  done: "There are no more finished cards.",
  beyond: "No more cards are waiting.",
};

let view = "todo";
let card;
let version = "";
let skipped = [];
let busy = false;
let unsaved = false;
let shownAt = 0;
let turn = 0;
let moving = 0; // The number of requests for another card that are under way.
const undoable = [];

// Asks for the desk as it is now. With `open`, that card is taken in hand; with `next`, one is dealt.
async function look({ open, next } = {}) {
  const isPoll = !open && !next;
  if (isPoll && moving) return;
  const own = ++turn;
  const id = next ? null : (open ?? card?.data.id);
  const asked = { view, query: ui.search.value, card: id, deal: true, skipped, version: isPoll ? version : "" };
  moving += !isPoll;
  ui.card.ariaBusy = String(moving > 0);
  const answer = await send("look", asked).finally(() => {
    moving -= !isPoll;
    ui.card.ariaBusy = String(moving > 0);
  });
  if (own !== turn) return; // A later request has overtaken this one.
  version = answer.version;
  if (!unsaved) ui.problem.textContent = "";
  if (answer.card && isPoll && card) card.update(answer.card);
  else if (answer.card !== undefined) showCard(answer.card);
  showLists(answer);
  if (answer.holder) ui.notice.textContent = `${answer.holder} has this card in hand too.`;
}

function showCard(data) {
  card = data && new Card(data, showActions, card?.data.id === data.id ? card : undefined);
  shownAt = performance.now();
  scrollTo(0, 0);
  if (card) return card.render();
  const again = skipped.length && element("button", { onclick: () => choose(view) }, `Go through the ${count(skipped.length, "skipped card")} again`);
  ui.card.replaceChildren(element("p", { className: "empty" }, ui.search.value.trim() ? "No more cards have these words." : EMPTY[view], " ", again));
  showActions();
}

function showLists({ counts, entries, found, latest, track_record }) {
  for (const button of ui.views.children) {
    button.ariaPressed = String(button.dataset.view === view && !ui.search.value.trim());
    button.firstElementChild?.replaceChildren(counts[button.dataset.view].toLocaleString("en"));
  }
  ui.listTitle.textContent = ui.search.value.trim() ? `Found on ${count(found, "card")}` : "In this list";
  showEntries(ui.entries, entries.map((entry) => ({ ...entry, inHand: entry.id === card?.data.id })));
  if (latest) showEntries(ui.latest, latest);
  if (track_record) ui.record.replaceChildren(...track_record.map((sentence) => element("p", {}, sentence)));
}

function showEntries(list, entries) {
  if (list.shown === JSON.stringify(entries)) return; // Redrawing would swallow a click that is under way.
  list.shown = JSON.stringify(entries);
  const rows = entries.map(({ id, text, marks, holder, state, inHand }) => {
    const status = [said(marks), marks.length && state === "open" && faint("not finished"), holder && faint(isolated(holder), " is on it")];
    const button = element("button", { ariaCurrent: String(Boolean(inHand)), onclick: () => go({ open: id }) }, element("span", { className: "start", dir: "auto" }, text || "(no text)"), status.flat());
    return element("li", {}, button);
  });
  list.replaceChildren(...rows);
}

const confirmable = () => card?.covered.filter((item) => item.checked_as && item.checked_as.label !== "disputed") ?? [];
const withdrawable = () => card?.covered.filter((item) => item.own_label) ?? [];

function showActions() {
  for (const button of [ui.fake, ui.real, ui.unsure]) button.disabled = !card?.covered.length;
  const labels = new Set(confirmable().map((item) => item.checked_as.label));
  ui.confirm.hidden = !labels.size;
  ui.confirm.replaceChildren(`Confirm ${[...labels].join(" and ")} `, element("kbd", {}, "C"));
  ui.withdraw.hidden = !withdrawable().length;
  ui.undo.disabled = !undoable.length;
  ui.skip.disabled = !card;
  ui.covered.textContent = card ? `${card.covered.some((item) => item.label === "disputed") ? "settles" : "for"} ${card.summary}` : "";
}

async function go(where) {
  ui.notice.textContent = "";
  await look(where).catch(complain);
}

function complain(error) {
  if (!unsaved) ui.problem.textContent = error.message;
}

function choose(chosen) {
  [view, skipped] = [chosen, []];
  return go({ next: true });
}

// Nothing on the page changes until the desk has said that the marks are on disk.
async function save(marking, afterwards) {
  if (busy || moving) return;
  busy = true;
  turn++;
  try {
    await send("marks", marking);
    unsaved = false;
    await afterwards().catch(complain);
  } catch (error) {
    unsaved = true;
    ui.notice.textContent = "";
    ui.problem.textContent = `Your mark was not saved. ${error.message} Try again.`;
  } finally {
    busy = false;
  }
}

function mark(items, labelOf, verb) {
  if (!items.length) return;
  const { id } = card.data;
  const byKey = (value) => Object.fromEntries(items.map((item) => [item.key, value(item)]));
  const settling = items.filter((item) => item.label === "disputed").map((item) => item.key);
  return save({ labels: byKey(labelOf), settling }, async () => {
    undoable.push({ id, labels: byKey((item) => item.own_label) });
    const saved = `Saved: ${count(items.reduce((sum, item) => sum + item.count, 0), "post")} ${verb}.`;
    ui.notice.textContent = saved;
    const { card: now } = await send("look", { card: id });
    const disagrees = now.claims.flatMap((claim) => claim.items).some((item) => item.label === "disputed" && items.some(({ key }) => key === item.key));
    if (now.state === "done" && (view === "done" || ui.search.value.trim())) skipped.push(id);
    await look(now.state === "done" ? { next: true } : { open: id });
    if (now.state !== "done") ui.notice.textContent = `${saved} ${disagrees ? "A colleague disagrees." : "This card is not finished."}`;
  });
}

const label = (name) => card && mark(card.covered, () => name, `marked ${name}`);

const ACTIONS = {
  fake: () => label("fake"),
  real: () => label("real"),
  unsure: () => label("unsure"),
  confirm: () => mark(confirmable(), (item) => item.checked_as.label, "confirmed"),
  withdraw: () => mark(withdrawable(), () => null, "without your mark"),
  undo() {
    if (!undoable.length) return;
    save({ labels: undoable.at(-1).labels, undoes: true }, async () => {
      await look({ open: undoable.pop().id });
      ui.notice.textContent = "Undone.";
    });
  },
  skip() {
    if (!card || busy) return;
    skipped.push(card.data.id);
    go({ next: true });
  },
};

const KEYS = {
  ...{ f: ACTIONS.fake, r: ACTIONS.real, u: ACTIONS.unsure, c: ACTIONS.confirm, w: ACTIONS.withdraw, z: ACTIONS.undo, j: ACTIONS.skip },
  k: () => skipped.length && go({ open: skipped.pop() }),
  m: () => card?.showMore(),
  a: () => card?.includeAll(),
  p: () => ui.card.querySelector(".picture")?.click(),
  "/": () => ui.search.select(),
};

function onKey(event) {
  if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey || ui.question.open) return;
  if (event.repeat && event.target.closest("footer")) event.preventDefault(); // A held Enter would click again.
  if (event.target === ui.search) return event.key === "Enter" && ui.card.focus({ preventScroll: true });
  // A layout without Latin letters gives other characters, so there the key's place counts.
  const key = /^[ -~]$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  if (event.repeat) return;
  if (ui.viewer.open) return key === "p" && ui.viewer.close();
  const action = /^[1-9]$/.test(key) ? () => card?.toggle(Number(key)) : Object.hasOwn(KEYS, key) && KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
}

for (const [name, action] of Object.entries(ACTIONS)) {
  // The second half of a double click or tap would land on the next card.
  ui[name].onclick = (event) => event.detail <= 1 && !(event.pointerType === "touch" && performance.now() - shownAt < DOUBLE_PRESS_MILLISECONDS) && action();
}
for (const button of ui.views.children) {
  button.onclick = () => {
    ui.search.value = "";
    choose(button.dataset.view);
  };
}
ui.search.oninput = () => choose(view);
ui.rename.onclick = async () => {
  await askName();
  ui.rename.textContent = localStorage.who;
  undoable.length = 0;
  go(card ? { open: card.data.id } : {});
};
addEventListener("keydown", onKey);
for (const name of ["scroll", "resize"]) addEventListener(name, () => card?.look());
history.scrollRestoration = "manual";

if (!localStorage.who) await askName();
ui.rename.textContent = localStorage.who;
for (;;) {
  if (!busy) await look().catch(complain);
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
