"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const LABELS = ["fake", "real", "unsure"];

// A mark is one of LABELS, or "skip" for a copy that is left out of its card's mark.
// Pages opened from disk share one store, so every key starts with the queue's id.
class Marks {
  #prefix = `eanbs ${data.queue} `;
  #marks = new Map();
  #history = [];
  kept = true;

  constructor(onChangeElsewhere) {
    this.#attempt(() => {
      for (const [key, mark] of Object.entries(localStorage)) this.#note(key, mark);
    });
    addEventListener("storage", (event) => this.#note(event.key, event.newValue) && onChangeElsewhere());
  }

  #note(key, mark) {
    return key?.startsWith(this.#prefix) && this.#marks.set(key.slice(this.#prefix.length), mark ?? undefined);
  }

  #attempt(action) {
    try {
      action();
    } catch {
      this.kept = false; // The store is full or switched off.
    }
  }

  #write(changes) {
    for (const [content, mark] of changes) {
      this.#marks.set(content.key, mark);
      const key = this.#prefix + content.key;
      this.#attempt(() => (mark ? localStorage.setItem(key, mark) : localStorage.removeItem(key)));
    }
  }

  of(content) {
    return this.#marks.get(content.key);
  }

  labelOf(content) {
    return LABELS.includes(this.of(content)) ? this.of(content) : undefined;
  }

  set(card, contents, mark) {
    this.#history.push([card, contents.map((content) => [content, this.of(content)])]);
    this.#write(contents.map((content) => [content, mark]));
  }

  get undoable() {
    return this.#history.length > 0;
  }

  // Returns the card that changed.
  undo() {
    const [card, before] = this.#history.pop();
    this.#write(before);
    return card;
  }

  // One for each marked post. An unsure post has no label, so training leaves it out.
  rows() {
    return data.cards.flat().flatMap((content) => {
      const mark = this.labelOf(content);
      if (!mark) return [];
      return content.posts.map(([id, created_at, event, ownText]) => ({
        id,
        text: ownText ?? content.text,
        image: content.image ? `images/${content.image}` : "",
        label: mark === "unsure" ? "" : mark,
        created_at,
        event,
        mark,
        queue: data.queue,
      }));
    });
  }
}
