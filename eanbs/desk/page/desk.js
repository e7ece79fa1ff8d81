import { addressOf, amend, followLinks, here } from "./address.js";
import { Card, total } from "./card.js";
import { count, element, ui } from "./dom.js";
import { showFindings } from "./findings.js";
import { listenToKeys } from "./keys.js";
import { showLists } from "./lists.js";
import { askName, send } from "./server.js";
import { complain, doubtfulStep, forgetFailure, keepUndoable, resolveDoubt, take, undoable } from "./steps.js";

const POLL_MILLISECONDS = 2000;
// No one has read a card this soon after their last mark, or after it appeared.
const AFTER_A_MARK_MILLISECONDS = 500;
const AFTER_SHOWING_MILLISECONDS = 250;

let card;
let version = "";
let skipped = [];
let steps = Promise.resolve();
let waiting = 0; // The number of steps that are under way, or queued.
let isMarking = false;
let readableAt = 0;
let turn = 0;
let moving = 0; // The number of requests for another card that are under way.

// Asks for the desk as it is now. `wanted` may name a card or a post, and have one dealt. Without it, the card stays.
async function look(wanted) {
  if (!wanted && moving) return;
  const own = ++turn;
  const { list, q } = here();
  const isWorking = list !== "findings";
  const staying = { card: card?.data.id, post: card?.data.focus, deal: !card && isWorking, version };
  const asked = { view: isWorking ? list : "todo", query: q, skipped, step: doubtfulStep(), ...(wanted ?? staying) };
  ui.card.ariaBusy = String((moving += Boolean(wanted)) > 0);
  const answer = await send("look", asked).finally(() => (ui.card.ariaBusy = String((moving -= Boolean(wanted)) > 0)));
  if (own !== turn) return; // A later request has overtaken this one.
  if (asked.step) await resolveDoubt(answer.saved);
  if (own !== turn) return;
  if (!isWorking && version !== answer.version) showFindings().catch(complain);
  version = answer.version;
  complain();
  if (!wanted && card && answer.card?.focus === card.data.focus) {
    if (card.update(answer.card)) ui.notice.textContent = "A colleague has just marked this, so it is no longer ticked.";
  } else if (answer.card !== undefined && isWorking) showCard(answer.card, !wanted || wanted.deal);
  showLists(answer, card?.data.id);
  if (answer.holder) ui.notice.textContent = `${answer.holder} has this card in hand too.`;
}

function showCard(data, wasDealt) {
  if (wasDealt && readableAt) readableAt = Math.max(readableAt, performance.now() + AFTER_SHOWING_MILLISECONDS);
  card = data && new Card(data, showActions);
  amend({ card: data?.id, post: data && here().post && data.focus });
  ui.note.value = card?.note ?? "";
  scrollTo(0, 0);
  if (card) return card.render();
  const { list, q } = here();
  const again = skipped.length && element("a", { href: addressOf({ list, q }) }, "Start this list again");
  ui.card.replaceChildren(element("p", { className: "empty" }, element("span"), " ", again));
  showActions();
}

function showActions() {
  const [covered, unseen] = [card?.covered ?? [], card?.unseen ?? []];
  for (const button of [ui.fake, ui.real, ui.unsure, ui.confirm]) button.disabled = !covered.length && !unseen.length;
  ui.confirm.hidden = !card?.data.confirms;
  if (ui.confirm.firstChild?.textContent !== `Confirm ${card?.data.confirms} `) ui.confirm.replaceChildren(`Confirm ${card?.data.confirms} `, element("kbd", {}, "C"));
  ui.withdraw.hidden = !covered.some(({ line }) => line.own);
  ui.undo.disabled = !undoable().length;
  ui.skip.disabled = ui.note.disabled = !card;
  const reach = `${covered.some(({ line }) => line.may_settle) ? "settles" : "for"} ${count(total(covered), "post")}`;
  const rest = unseen.length ? `, not the ${total(unseen).toLocaleString("en")} that you have yet to see` : "";
  ui.covered.textContent = !card ? "" : covered.length || unseen.length ? reach + rest : "Tick the posts to mark";
}

async function go(wanted) {
  ui.notice.textContent = "";
  forgetFailure();
  await look(wanted).catch(complain);
}

// Shows what the address names.
async function arrive() {
  const { list, q, card: id, post } = here();
  const isFindings = list === "findings";
  [ui.work.hidden, ui.actions.hidden, ui.findings.hidden] = [isFindings, isFindings, !isFindings];
  if (ui.search.value.trim() !== (q ?? "")) ui.search.value = q ?? "";
  if (!id && !post) skipped = [];
  if (isFindings) card = undefined;
  await go({ card: id, post, deal: !isFindings && !id && !post });
  if (!card && (id || post) && !isFindings) ui.notice.textContent = "The post at this address is no longer on the desk.";
  if (isFindings) await showFindings().catch(complain);
}

// Steps wait for one another, so that none is dropped.
function inOneStep(act) {
  waiting++;
  steps = steps.then(async () => {
    if (!moving) turn++; // An answer that is on its way knows nothing of this step.
    if (doubtfulStep()) {
      const before = card;
      await look().catch(complain);
      if (doubtfulStep() || card !== before) return; // The step before this one is still in doubt, or was saved after all.
    }
    await act();
  });
  return (steps = steps.catch(complain).finally(() => waiting--));
}

function mark(label, verb, isMeant = () => true) {
  if (!card) return;
  if (isMarking || moving || performance.now() < readableAt) return ui.notice.append(" That key came too soon for this card, and did nothing.");
  card.look();
  const posts = card.covered.filter(isMeant);
  if (!posts.length) {
    if (card.unseen.length) card.showMore();
    ui.notice.textContent = card.unseen.length || card.covered.length ? "Nothing was marked. Read the ticked posts first." : "Nothing was marked. Tick the posts first.";
    return;
  }
  readableAt = performance.now() + AFTER_A_MARK_MILLISECONDS;
  const [marked, { id, focus, hidden }, old] = [card, card.data, card.focus];
  const isChange = old.label && old.label !== label;
  const note = !label || (isChange && ui.note.value === old.own?.note) ? "" : ui.note.value; // A note gives the reason for its own label.
  // After a change of mind, the claim's other posts with the old label get their turn.
  const keepOld = isChange ? [...card.posts.filter((post) => post.line.claim === old.claim && post.line.label === old.label && !posts.includes(post)), ...hidden.alike] : [];
  const rest = [...card.unseen, ...keepOld];
  const settling = posts.filter(({ line }) => line.may_settle).map(({ key }) => key);
  const disagrees = posts.some(({ line }) => !line.may_settle && line.marks.some((each) => each.who !== line.own?.who && [each.label, label].sort().join() === "fake,real"));
  isMarking = true;
  return inOneStep(() =>
    take("marks", { posts: posts.map(({ key }) => key), label, note, settling }, (step) => [...undoable(), { step, post: focus, note }], async () => {
      marked.dropDraft(posts.map(({ key }) => key));
      const saved = `Saved: ${count(total(posts), "post")} ${verb}.${disagrees ? " A colleague disagrees." : ""}`;
      ui.notice.textContent = saved;
      if (here().q) skipped.push(id);
      await look(rest.length ? { post: rest[0].key } : here().post ? { post: focus } : { card: id, deal: true });
      if (card?.data.id === id && card.data.focus !== focus) ui.notice.textContent = `${saved} ${keepOld.length ? `${count(total(keepOld), "similar post")} kept the old label.` : "This card is not finished."}`;
    }),
  ).finally(() => (isMarking = false));
}

// A note on posts that the reviewer has already marked is saved at once. Any other waits for its mark.
function saveNote() {
  const [noted, own, note] = [card, card?.focus.own, ui.note.value];
  if (!own || isMarking) return;
  const posts = card.covered.filter(({ line }) => line.own?.label === own.label).map(({ key }) => key);
  if (!posts.length) return;
  inOneStep(() =>
    take("marks", { posts, label: own.label, note }, (step) => [...undoable(), { step, post: noted.data.focus }], () => {
      noted.dropDraft([]);
      ui.notice.textContent = "Saved: your note.";
    }),
  );
}

function undo() {
  if (!undoable().length) return;
  const { step, post, note } = undoable().at(-1);
  return take("undo", { undone: step }, () => undoable().slice(0, -1), async () => {
    await look({ post });
    if (note) card?.keepDraft({ note: (ui.note.value = note) });
    ui.notice.textContent = "Undone.";
  });
}

const ACTIONS = {
  fake: () => mark("fake", "marked fake"),
  real: () => mark("real", "marked real"),
  unsure: () => mark("unsure", "marked unsure"),
  confirm: () => card?.data.confirms && mark(card.data.confirms, "confirmed", ({ line }) => !line.label),
  withdraw: () => !ui.withdraw.hidden && mark(null, "without your mark", ({ line }) => line.own),
  undo: () => inOneStep(undo),
  skip() {
    if (!card || isMarking) return;
    ui.note.blur(); // This saves a note before its card goes.
    skipped.push(card.data.id);
    amend({ post: undefined });
    go({ deal: true });
  },
};

listenToKeys(
  {
    ...{ f: ACTIONS.fake, r: ACTIONS.real, u: ACTIONS.unsure, c: ACTIONS.confirm, w: ACTIONS.withdraw, z: ACTIONS.undo, j: ACTIONS.skip },
    k: () => skipped.length && go({ card: skipped.pop() }),
    m: () => card?.showMore(),
    a: () => card?.tickAll(),
    n: () => ui.note.focus(),
    p: () => ui.card.querySelector(".picture")?.click(),
    "/": () => ui.search.select(),
  },
  (number) => card?.toggle(number),
);
for (const [name, action] of Object.entries(ACTIONS)) {
  ui[name].onmousedown = (event) => event.preventDefault(); // If the note lost the focus now, a phone's keyboard would close and move the button.
  ui[name].onclick = (event) => {
    if (event.detail <= 1 || name === "undo") action(); // The second half of a double click would land on the next card.
    ui.card.focus({ preventScroll: true }); // Space would press a button that kept the focus.
  };
}
ui.note.onchange = saveNote;
ui.note.oninput = () => card?.keepDraft({ note: ui.note.value });
ui.search.oninput = () => {
  history[here().q ? "replaceState" : "pushState"](null, "", addressOf({ q: ui.search.value.trim() }));
  arrive();
};
ui.rename.onclick = async () => {
  await askName();
  ui.rename.textContent = localStorage.who;
  keepUndoable([]);
  arrive();
};
for (const name of ["scroll", "resize"]) addEventListener(name, () => card?.look());
history.scrollRestoration = "manual";
followLinks(arrive);

if (!localStorage.who) await askName();
ui.rename.textContent = localStorage.who;
await arrive();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  if (!waiting) await look().catch(complain);
}
