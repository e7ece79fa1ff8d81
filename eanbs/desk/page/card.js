import { count, element, faint, isolated, link, moment, text, ui } from "./dom.js";
import { checkedBefore, evidence, said } from "./evidence.js";
import { picture } from "./pictures.js";

const FIRST_LINES = 6;
const MORE_LINES = 20;

const postsIn = (items) => items.reduce((sum, item) => sum + item.count, 0);

const WORDS_PROBLEMS = {
  unread: "The picture seems to hold words that were not read. The score, the search and the fact-checks know nothing of them.",
  cut_short: "Only some of the words in the picture were read.",
};

// A line holds the items with the same words and pictures. They differ in their links, mentions or punctuation.
const linesOf = (claim) => [...Map.groupBy(claim.items, (item) => `${item.line} ${item.stills} ${item.label} ${item.state}`).values()];

function source({ id, date, url }) {
  return faint(date ? moment(date) : "undated", " · id ", isolated(id), url && [" · ", link(url, "original")]);
}

function sources(item) {
  const [first, ...others] = item.posts;
  if (!others.length) return source(first);
  const list = element("details", {}, element("summary", {}, faint(`and ${count(item.count - 1, "exact repeat")}`)));
  list.addEventListener("toggle", () => list.append(element("div", { className: "many" }, others.map((post) => element("div", {}, source(post))))), { once: true });
  return element("div", {}, source(first), list);
}

// The card in hand, with the ticks that say which of its posts a mark will cover.
export class Card {
  #ticked = new Set();
  #setAside;
  #looked = new Set();
  #lines = new Map();
  #boxes = [];
  #shownLines = FIRST_LINES;

  // `before` is the same card as it was at the last mark, if the reviewer has stayed on it.
  constructor(data, onChange, before) {
    this.onChange = onChange;
    this.data = data;
    // The first claim's posts are ticked. Those that share only its picture may say something else, and are not.
    const { items, state } = data.claims[0];
    const waiting = items.filter((item) => item.state === state && (state !== "done" || item.label === items[0].label));
    // What the reviewer has unticked gets its own turn after the rest, a line at a time.
    this.#setAside = before?.#setAside ?? new Set();
    const wanted = waiting.filter((item) => !this.#setAside.has(item.key));
    this.#tick(wanted.length ? wanted : linesOf({ items: waiting })[0], true);
  }

  get items() {
    return this.data.claims.flatMap((claim) => claim.items);
  }

  // A mark reaches the ticked posts whose line has been on the screen, and never one that no one has seen.
  get covered() {
    return this.items.filter((item) => this.#ticked.has(item.key) && this.#looked.has(item.key));
  }

  get summary() {
    const [covered, ticked] = [this.covered, this.items.filter((item) => this.#ticked.has(item.key))].map(postsIn);
    return `${count(covered, "post")}${ticked > covered ? `, not the ${(ticked - covered).toLocaleString("en")} that you have yet to see` : ""}`;
  }

  // Takes in colleagues' marks. A post that has just been marked loses its tick, so that no one overrules it unawares.
  update(data) {
    const essence = (card) => JSON.stringify(card.claims.map((claim) => claim.items));
    if (essence(data) === essence(this.data)) return;
    const before = new Map(this.items.map((item) => [item.key, item.label]));
    this.data = data;
    this.#tick(this.items.filter((item) => item.label !== before.get(item.key)), false);
    this.render();
  }

  look() {
    const bottom = document.querySelector("footer").getBoundingClientRect().top;
    for (const [line, node] of this.#lines) {
      const box = node.getBoundingClientRect();
      if (box.bottom > 16 && box.top + 16 < bottom) for (const item of line) this.#looked.add(item.key);
    }
    this.onChange();
  }

  toggle(number) {
    const line = [...this.#lines.keys()][number - 1];
    if (line) this.#choose(line, !line.every((item) => this.#ticked.has(item.key)));
  }

  showMore() {
    const unseen = () => [...this.#lines].find(([line]) => !this.#looked.has(line[0].key))?.[1];
    if (!unseen()) {
      this.#shownLines += MORE_LINES;
      this.render();
    }
    unseen()?.scrollIntoView({ block: "start" });
    this.look();
  }

  // The reviewer vouches for all of the first claim's copies, seen or not.
  includeAll() {
    for (const item of this.data.claims[0].items) this.#looked.add(item.key);
    this.onChange();
  }

  render() {
    this.#lines.clear();
    this.#boxes = [];
    const [first, ...others] = this.data.claims;
    const [still, ...moreStills] = first.items[0].stills;
    const pictures = still && element("div", { className: "pictures" }, picture(still, "main"), moreStills.map((key) => picture(key, "small")));
    const heading = element("h1", { className: first.verdict ?? "" }, first.heading);
    const blocks = [this.#claim(first, true), others.length && element("h2", {}, "The same picture under other words"), ...others.map((claim) => this.#claim(claim))];
    ui.card.classList.toggle("plain", !still);
    ui.card.replaceChildren(...[element("div", { className: "heading" }, heading, faint(first.reasons.join(" "))), pictures, element("div", { className: "claims" }, blocks), element("div", { className: "found" }, evidence(first))].filter(Boolean));
    this.#showTicks();
  }

  #claim(claim, isFirst = false) {
    const lines = linesOf(claim);
    const shown = lines.slice(0, this.#shownLines).map((line, at) => this.#line(line, isFirst && !at));
    const hidden = postsIn(lines.slice(this.#shownLines).flat());
    const button = (words, key, onclick) => element("button", { onclick }, words, element("kbd", {}, key));
    const more = hidden && element("p", {}, button(`Show more of ${count(hidden, "other post")} `, "M", () => this.showMore()), " ", isFirst && button("Include them all unseen ", "A", () => this.includeAll()));
    return element("section", {}, shown, more);
  }

  #line(line, isFirst) {
    const [item, ...variants] = line;
    const shownPictures = this.data.claims[0].items[0].stills;
    const pictures = item.stills.filter((key) => !shownPictures.includes(key)).map((key) => picture(key, "small"));
    const earlier = item.history.length > item.marks.length && element("details", {}, element("summary", {}, faint("history")), said(item.history));
    const variant = (each) => element("div", { className: "variant" }, this.#box([each], "This post"), element("div", {}, text(each.text), sources(each)));
    const body = element(
      "div",
      {},
      text(item.text || "(no text)"),
      item.words && element("p", { className: "text faint", dir: "auto" }, `In the picture: ${item.words}`),
      item.words_problem && faint(WORDS_PROBLEMS[item.words_problem]),
      sources(item),
      item.marks.length && element("p", {}, item.label === "disputed" && element("b", {}, "Disagreement: "), said(item.marks), earlier),
      item.checked_as && checkedBefore(item.checked_as),
      variants.length && [faint(`The same words in ${count(postsIn(variants), "more post")}, with other links or mentions:`), element("div", { className: "many" }, line.map(variant))],
      pictures.length && element("div", {}, pictures),
    );
    const number = this.#lines.size + 1;
    const tick = element("label", { className: "tick" }, this.#box(line, `Line ${number}`), number < 10 && element("kbd", {}, String(number)));
    const node = element("div", { className: `line ${isFirst ? "first" : ""} ${item.state}` }, tick, body);
    this.#lines.set(line, node);
    return node;
  }

  #box(items, ariaLabel) {
    const box = element("input", { type: "checkbox", ariaLabel });
    box.onchange = () => this.#choose(items, box.checked);
    this.#boxes.push([box, items]);
    return box;
  }

  #choose(items, on) {
    for (const { key } of items) on ? this.#setAside.delete(key) : this.#setAside.add(key);
    this.#tick(items, on);
    this.#showTicks();
  }

  #tick(items, on) {
    for (const { key } of items) on ? this.#ticked.add(key) : this.#ticked.delete(key);
  }

  #showTicks() {
    for (const [box, items] of this.#boxes) {
      const ticked = items.filter((item) => this.#ticked.has(item.key)).length;
      Object.assign(box, { checked: ticked === items.length, indeterminate: 0 < ticked && ticked < items.length });
    }
    this.look();
  }
}
