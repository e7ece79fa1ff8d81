import { count, element, faint, paragraph, ui } from "./dom.js";
import { evidence } from "./evidence.js";
import { drawLine } from "./line.js";
import { medium } from "./media.js";

const keysOf = (line) => Object.keys(line.counts);
const postsOf = (data) => data.lines.flatMap((line) => keysOf(line).map((key) => ({ key, line, count: line.counts[key] })));
export const total = (posts) => posts.reduce((sum, post) => sum + post.count, 0);

// The card in hand, with the ticks that say which of its posts a mark will cover.
export class Card {
  #ticked;
  #seen = new Set();
  #drawn = [];
  #boxes = [];

  constructor(data, onChange) {
    Object.assign(this, { data, onChange, posts: postsOf(data) });
    // What the reviewer has changed outlasts a reload, a skip and a mark on the card's other posts.
    this.draft = JSON.parse(sessionStorage[`draft ${data.id}`] ?? '{"ticks": {}}');
    this.#ticked = new Set(this.posts.filter(({ key, line }) => this.draft.ticks[key] ?? line.ticked).map(({ key }) => key));
  }

  get focus() {
    return this.data.lines.find((line) => this.data.focus in line.counts);
  }

  get note() {
    return this.draft.note ?? this.focus.own?.note ?? "";
  }

  // A mark reaches the ticked posts that have been on the screen whole, and never one that no one has seen.
  get covered() {
    return this.posts.filter(({ key }) => this.#ticked.has(key) && this.#seen.has(key));
  }

  get unseen() {
    return this.posts.filter(({ key }) => this.#ticked.has(key) && !this.#seen.has(key));
  }

  keepDraft(changes) {
    sessionStorage[`draft ${this.data.id}`] = JSON.stringify(Object.assign(this.draft, changes));
  }

  // The ticks and the note of some posts have been saved with their mark.
  dropDraft(keys) {
    for (const key of keys) delete this.draft.ticks[key];
    this.keepDraft({ note: undefined });
  }

  // Takes in colleagues' marks and new posts. One that has just been marked loses its tick, so that no one overrules it unawares.
  update(data) {
    if (JSON.stringify(data.lines) === JSON.stringify(this.data.lines)) return false;
    const before = new Map(this.posts.map(({ key, line }) => [key, line.label]));
    Object.assign(this, { data, posts: postsOf(data) });
    const lost = this.posts.filter(({ key, line }) => line.label !== before.get(key) && this.#ticked.delete(key));
    this.render();
    return lost.length > 0;
  }

  look() {
    const bottom = document.querySelector("footer").getBoundingClientRect().top + 1;
    for (const each of this.#drawn) {
      const box = each.content.getBoundingClientRect();
      each.sawTop ||= box.top > -1 && box.top < bottom;
      each.sawBottom ||= box.bottom > 0 && box.bottom < bottom;
      if (each.sawTop && each.sawBottom) for (const key of keysOf(each.line)) this.#seen.add(key);
    }
    this.onChange();
  }

  toggle(number) {
    const keys = keysOf(this.data.lines[number - 1] ?? { counts: {} });
    this.#choose(keys, !keys.every((key) => this.#ticked.has(key)));
  }

  // Only the posts that are at the same stage as the one in focus are ticked, so that no finished mark changes by the way.
  tickAll() {
    this.#choose(this.data.lines.filter(({ claim, label }) => claim === this.focus.claim && label === this.focus.label).flatMap(keysOf), true);
  }

  showMore() {
    const next = this.#drawn.find(({ sawTop, sawBottom }) => !sawTop || !sawBottom);
    const top = next?.content.getBoundingClientRect().top - 8;
    if (next) scrollBy(0, next.sawTop && top < 1 ? innerHeight / 2 : top);
    this.look();
  }

  render() {
    const { lines, heading, tone, reasons, hidden } = this.data;
    const [first] = lines;
    const shownFiles = first.media.map((each) => each.file);
    this.#boxes = [];
    const nodes = lines.map((line, at) => drawLine(line, at + 1, (keys, label) => this.#box(keys, label), shownFiles));
    this.#drawn = lines.map((line, at) => ({ line, content: nodes[at].querySelector(".content") }));
    const section = (title, belongs) => {
      const own = nodes.filter((_, at) => at && belongs(lines[at]));
      return own.length && element("section", {}, element("h2", {}, title), own);
    };
    const all = element("button", { onclick: () => this.tickAll() }, "Tick all ", element("kbd", {}, "A"));
    const parts = {
      heading: [element("h1", { className: tone }, heading), element("span", { className: "faint reasons", tabIndex: 0 }, reasons.join(" "))],
      pictures: first.media.map((each, at) => medium(each, at ? "small" : "main")),
      lead: [nodes[0]],
      found: evidence(first),
      others: [
        section([this.data.confirms ? "The new copies" : "Similar posts", all], (line) => line.claim === first.claim),
        section("The same picture under other words", (line) => line.claim !== first.claim),
        hidden.posts && paragraph(faint(`${count(hidden.posts, "more post")} will follow when these are marked.`)),
      ].filter(Boolean),
    };
    const part = (className) => parts[className].length && element("div", { className }, parts[className]);
    const beside = (parts.pictures.length || parts.found.length) && element("div", { className: "column" }, part("pictures"), part("found"));
    ui.card.classList.toggle("plain", !beside);
    ui.card.replaceChildren(...[part("heading"), beside, element("div", { className: "column" }, part("lead"), part("others"))].filter(Boolean));
    this.#showTicks();
  }

  #box(keys, ariaLabel) {
    const box = element("input", { type: "checkbox", ariaLabel });
    box.onchange = () => this.#choose(keys, box.checked);
    this.#boxes.push([box, keys]);
    return box;
  }

  #choose(keys, on) {
    for (const key of keys) {
      on ? this.#ticked.add(key) : this.#ticked.delete(key);
      this.draft.ticks[key] = on;
    }
    this.#showTicks();
    this.keepDraft();
  }

  #showTicks() {
    for (const [box, keys] of this.#boxes) {
      const ticked = keys.filter((key) => this.#ticked.has(key)).length;
      Object.assign(box, { checked: ticked === keys.length, indeterminate: 0 < ticked && ticked < keys.length });
    }
    this.look();
  }
}
