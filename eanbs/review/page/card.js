
const FIRST_COPIES = 4;
const MORE_COPIES = 10;

// Strings become text nodes. Nothing on this page is ever parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const percent = (p) => (p > 0.99 ? ">99%" : p < 0.01 ? "<1%" : `${Math.round(100 * p)}%`);
const points = (effect) => `${effect > 0 ? "+" : "−"}${Math.abs(100 * effect).toFixed(1)}`;
const postsIn = (contents) => contents.reduce((sum, content) => sum + content.posts.length, 0);
const faint = (...children) => element("span", { className: "faint" }, ...children);
const words = (className, ...children) => element("p", { className: `text ${className}`, dir: "auto" }, ...children);
const preview = (key, alt) => key && element("img", { src: `previews/${key}.jpg`, alt });
const isolated = (text) => element("bdi", { className: "text" }, text.slice(0, 80));

function inView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  const margin = Math.min(16, bottom - top);
  return bottom - margin >= document.getElementById("bar").getBoundingClientRect().bottom && top + margin <= innerHeight;
}

class Card {
  #copiesShown = FIRST_COPIES;
  #large = false;
  #searched;
  #rows = new Map();
  #looked = new Set();

  constructor(contents, rank, marks, onChange) {
    Object.assign(this, { contents, rank, marks, onChange, lead: contents[0], copies: contents.slice(1) });
  }

  get mark() {
    return this.marks.labelOf(this.lead);
  }

  get seen() {
    return this.contents.some((content) => content.seen);
  }

  // Copies that match come first, so that the card shows why it was found.
  search(query) {
    this.#searched ??= this.contents.map((each) => fold([each.text, ...each.posts.flatMap(([id, , , text]) => [id, text])].join("\n")));
    const matches = this.#searched.map((text) => text.includes(query));
    const copies = (wanted) => this.contents.filter((_, at) => at && matches[at] === wanted);
    this.copies = [...copies(true), ...copies(false)];
    return matches.includes(true);
  }

  // Notes the posts that are on the screen now.
  look() {
    for (const [content, node] of this.#rows) if (inView(node)) this.#looked.add(content);
  }

  // Whether the reviewer can be taken to mean this card: its text is on the screen, or was and its copies still are.
  get inHand() {
    const { top, bottom } = this.node.getBoundingClientRect();
    const filling = top < innerHeight / 2 && bottom > innerHeight / 2;
    return inView(this.#rows.get(this.lead)) || (filling && this.#looked.has(this.lead));
  }

  // It reaches the copies that have been on the screen, now or at an earlier mark, and never one that no one has seen.
  setMark(label) {
    this.look();
    const covered = (each) => (this.#looked.has(each) || this.marks.of(each)) && this.marks.of(each) !== "skip";
    this.marks.set(this, [this.lead, ...this.copies.filter(covered)], label);
    this.onChange(this);
  }

  showMore() {
    const next = this.copies.find((each) => !this.#looked.has(each));
    if (!next) return;
    this.#copiesShown = Math.max(this.#copiesShown, this.copies.indexOf(next) + MORE_COPIES);
    this.render();
    this.#rows.get(this.copies[Math.min(this.#copiesShown, this.copies.length) - 1]).scrollIntoView({ block: "nearest" });
    if (!inView(this.#rows.get(next))) this.#rows.get(next).scrollIntoView({ block: "start" });
    this.look();
  }

  enlarge() {
    this.#large = !this.#large;
    this.render();
  }

  render() {
    this.node ??= element("article", { className: "card", tabIndex: -1, ariaLabel: `Card ${this.rank}` });
    const focused = this.node.contains(document.activeElement) && document.activeElement.name;
    this.#rows.clear();
    this.node.classList.toggle("large", this.#large || !this.lead.image);
    if (this.mark) this.node.dataset.mark = this.mark;
    else delete this.node.dataset.mark;
    const body = [this.#facts(), this.#claim(), this.#why(), ...this.#sightings(), ...this.#copyRows(), this.#actions()];
    this.node.replaceChildren(...[this.#picture(), element("div", {}, ...body)].filter(Boolean));
    if (focused !== false) (this.node.querySelector(`[name="${focused}"]`) ?? this.node).focus({ preventScroll: true });
    return this.node;
  }

  #picture() {
    if (!this.lead.image) return null;
    const side = 100 / data.grid;
    const regions = (this.lead.why?.regions ?? []).map(([row, column, effect]) => {
      const box = element("span", { className: `region ${effect < 0 ? "lowers" : ""}`, title: `${points(effect)} points` });
      Object.assign(box.style, { top: `${row * side}%`, left: `${column * side}%`, width: `${side}%`, height: `${side}%` });
      return box;
    });
    const picture = preview(this.lead.image, "The post's picture");
    return element("div", {}, element("span", { className: "frame", onclick: () => this.enlarge() }, picture, ...regions));
  }

  #facts() {
    const { p_fake, verdict, agreement, image_problem, familiar, posts } = this.lead;
    const copies = postsIn(this.contents) - 1;
    const [first] = this.contents.flatMap((each) => each.posts.map(([, date]) => date)).filter(Boolean).sort();
    const title = "How well the picture fits the text: about 0.14 for a post's own picture, and 0.06 for another's.";
    const fit = element("span", { title }, `agreement ${agreement?.toFixed(2)}`);
    const heading = p_fake === undefined ? "No score" : familiar === false ? "New to the model" : `${percent(p_fake)} fake`;
    return element(
      "p",
      { className: "facts" },
      element("strong", { className: verdict }, heading),
      p_fake !== undefined && familiar === false && element("span", {}, `its guess: ${percent(p_fake)} fake`),
      element("span", {}, copies === 1 ? "1 copy" : `${copies ? copies.toLocaleString("en") : "no"} copies`),
      agreement !== undefined && fit,
      image_problem && element("span", {}, `picture unusable: ${image_problem}`),
      faint(`#${this.rank} · id `, isolated(posts[0][0]), first && ` · first posted ${first.slice(0, 10)}`),
    );
  }

  #claim() {
    const pieces = (this.lead.why?.pieces ?? [[this.lead.text, null]]).map(([text, effect]) =>
      effect === null ? text : element("mark", { className: effect < 0 ? "lowers" : "", title: `${points(effect)} points` }, text),
    );
    return this.#rows.set(this.lead, words("claim", ...pieces)).get(this.lead);
  }

  #why() {
    if (!this.lead.why) return null;
    const { pieces, regions, alone } = this.lead.why;
    const effects = (name, values) => values.length && `${name} ${values.map(points).join(", ")} points`;
    const parts = [
      effects("marked words", pieces.map(([, effect]) => effect).filter((effect) => effect !== null)),
      effects("boxes", regions.map(([, , effect]) => effect)),
      ...Object.entries(alone).map(([name, p]) => p !== null && `${name} alone ${percent(p)}`),
    ].filter(Boolean);
    return parts.length && element("p", { className: "faint" }, `What moved the model, which is no proof: ${parts.join(" · ")}`);
  }

  #sightings() {
    const shown = new Set();
    return ["picture", "text"].flatMap((kind) => {
      const content = this.contents.find((each) => each.seen?.[kind] !== undefined);
      if (!content) return [];
      const { fake, real, posts } = data.sightings[content.seen[kind]];
      const tally = [fake && `${count(fake, "post")} labelled fake`, real && `${count(real, "post")} labelled real`];
      const rows = posts.filter((post) => !shown.has(post.id + post.text)).map((post) => {
        shown.add(post.id + post.text);
        const label = element("span", { className: post.label }, post.label);
        const about = element("p", {}, label, faint(` · ${post.date ?? "undated"} · id `, isolated(post.id)));
        return element("div", { className: "row" }, preview(post.image, "The labelled post's picture"), element("div", {}, about, words("", post.text)));
      });
      const title = element("b", {}, `${content === this.lead ? "This" : "A copy's"} ${kind} was seen before`);
      return element("div", { className: "seen" }, element("p", {}, title, ` in ${tally.filter(Boolean).join(" and ")}.`), ...rows);
    });
  }

  #copyRows() {
    const rows = this.copies.slice(0, this.#copiesShown).map((content) => {
      const toggle = () => {
        this.marks.set(this, [content], this.marks.of(content) === "skip" ? this.mark : "skip");
        this.onChange(this);
      };
      const box = element("input", { type: "checkbox", name: content.key, checked: this.marks.of(content) !== "skip", onchange: toggle, title: "Include this copy in the card's mark" });
      const times = content.posts.length > 1 && `×${content.posts.length}`;
      const marked = this.marks.labelOf(content) ? `marked ${this.marks.of(content)}` : this.mark && "not marked";
      const about = [content.p_fake !== undefined && percent(content.p_fake), times, marked].filter(Boolean).join(" · ");
      const picture = content.image !== this.lead.image && preview(content.image, "This copy's picture");
      const text = element("div", {}, words("", content.text.replace(/https?:\/\/[!-~]+/g, "[link]") || "(no text)"));
      this.#rows.set(content, text);
      return element("label", { className: "row copy" }, box, text, picture, faint(about));
    });
    const hidden = postsIn(this.copies.slice(this.#copiesShown));
    const more = element("button", { name: "more", onclick: () => this.showMore() }, `Show more of ${hidden.toLocaleString("en")} other copies`);
    return hidden ? [...rows, more] : rows;
  }

  #actions() {
    const buttons = LABELS.map((label) =>
      element("button", { name: label, ariaPressed: String(this.mark === label), onclick: () => this.setMark(label) }, label[0].toUpperCase() + label.slice(1)),
    );
    const all = postsIn(this.contents);
    const marked = postsIn(this.contents.filter((content) => this.marks.labelOf(content)));
    const state = this.mark && `Marked ${marked.toLocaleString("en")} of ${count(all, "post")}. `;
    const reach = this.copies.length && marked < all && "A mark covers the ticked copies that have been on screen.";
    return element("div", { className: "actions" }, ...buttons, faint(state, reach));
  }
}

function fold(text) {
  return text.normalize("NFKC").toLowerCase();
}
