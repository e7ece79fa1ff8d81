
const PAGE = 20;
const FILTERS = {
  all: () => true,
  open: (card) => !card.mark,
  seen: (card) => card.seen,
  new: (card) => !card.seen,
  ...Object.fromEntries(LABELS.map((label) => [label, (card) => card.mark === label])),
};
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const marks = new Marks(() => {
  drawn().forEach((card) => card.render());
  report();
});
const cards = data.cards.map((contents, at) => new Card(contents, at + 1, marks, changed));

// The list changes only with the filter or the search, so that a card does not vanish under the hand that marks it.
let listed = [];
let current;

const drawn = () => listed.slice(0, ui.cards.childElementCount);

function list() {
  const query = fold(ui.search.value.trim());
  listed = cards.filter((card) => card.search(query) && FILTERS[ui.filter.value](card));
  ui.cards.replaceChildren();
  draw(PAGE);
  choose(listed[0]);
  scrollTo(0, 0);
  report();
}

function draw(total) {
  for (const card of listed.slice(ui.cards.childElementCount, total)) {
    ui.cards.append(card.render());
    card.node.onpointerdown = () => choose(card);
  }
  ui.more.hidden = ui.cards.childElementCount >= listed.length;
}

function choose(card) {
  current?.node.classList.remove("current");
  (current = card)?.node.classList.add("current");
}

function goTo(card) {
  if (!card) return;
  draw(listed.indexOf(card) + 5);
  choose(card);
  card.node.focus({ preventScroll: true });
  card.node.scrollIntoView({ block: "start" });
}

function changed(card) {
  card.render();
  report();
}

function report(notice = "") {
  const marked = cards.filter((card) => card.mark).length;
  const matching = listed.length < cards.length ? `${count(listed.length, "card")} listed · ` : "";
  ui.progress.textContent = `${matching}${marked.toLocaleString("en")} of ${cards.length.toLocaleString("en")} marked`;
  ui.undo.disabled = !marks.undoable;
  ui.download.disabled = !cards.some((card) => card.contents.some((content) => marks.labelOf(content)));
  ui.notice.textContent = marks.kept ? notice : "This browser cannot keep marks. Download them before you close the page.";
}

function undo() {
  if (!marks.undoable) return;
  const card = marks.undo();
  if (!listed.includes(card)) {
    [ui.search.value, ui.filter.value] = ["", "all"];
    list();
  }
  changed(card);
  goTo(card);
}

function download() {
  const lines = marks.rows().map((row) => `${JSON.stringify(row)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href, download: `marks-${data.queue}.jsonl` }).click();
  report(`Downloaded ${count(lines.length, "post")}. Keep the file in this queue's folder, which holds its pictures.`);
}

function look() {
  for (const card of drawn()) {
    const { top, bottom } = card.node.getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) card.look();
  }
}

function onKey(event) {
  if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.target === ui.search || event.target === ui.filter) {
    if (event.key === "Enter") goTo(listed[0]);
    return;
  }
  // A layout without Latin letters gives other characters, so there the key's place counts.
  const key = /^[ -~]$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  const step = (by) => goTo(listed[listed.indexOf(current) + by]);
  const mark = (label) => {
    if (!current || event.repeat) return;
    // After scrolling, the chosen card may be out of sight, and a key must not mark it.
    if (!current.inHand) return goTo(drawn().find((card) => card.inHand) ?? current);
    current.setMark(label);
    step(1);
  };
  const action = new Map([
    ["f", () => mark("fake")],
    ["r", () => mark("real")],
    ["u", () => mark("unsure")],
    ["z", undo],
    ["j", () => step(1)],
    ["k", () => step(-1)],
    ["m", () => current?.showMore()],
    ["p", () => current?.enlarge()],
    ["/", () => ui.search.focus()],
  ]).get(key);
  if (action) {
    event.preventDefault();
    action();
  }
}

ui.search.oninput = list;
ui.filter.onchange = () => {
  list();
  if (ui.filter.matches(":hover")) ui.filter.blur(); // Chosen by mouse, so the keys go back to the cards.
};
ui.undo.onclick = undo;
ui.download.onclick = download;
ui.more.onclick = () => draw(ui.cards.childElementCount + PAGE);
ui.cards.addEventListener("focusin", (event) => choose(drawn().find((card) => card.node.contains(event.target))));
addEventListener("keydown", onKey);
// Wherever the page is at rest. What only flies past has not been seen.
for (const event of ["keydown", "pointerdown", "scrollend"]) addEventListener(event, look, { capture: true });
new IntersectionObserver(([end]) => end.isIntersecting && ui.more.click(), { rootMargin: "800px" }).observe(ui.more);
new ResizeObserver(() => document.documentElement.style.setProperty("--bar", `${ui.bar.offsetHeight}px`)).observe(ui.bar);
history.scrollRestoration = "manual";
list();
addEventListener("load", () => (listed[0]?.mark ? goTo(listed.find((card) => !card.mark)) : look()));
