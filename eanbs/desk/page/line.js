import { count, element, faint, folded, isolated, joined, link, moment, paragraph, text } from "./dom.js";
import { evidence, said, saidWithNotes } from "./evidence.js";
import { medium, unread } from "./media.js";

const WORDS_PROBLEMS = {
  unread: "The picture seems to hold words that were not read. The score, the search and the fact-checks know nothing of them.",
  cut_short: "Only some of the words in the picture were read.",
  frames: "It has several frames, and words were looked for in only some of them.",
};

const source = ({ id, date, url }) => faint(joined([date ? moment(date) : "undated", ["id ", isolated(id)], url && link(url, "original")]));
const flag = (...words) => element("mark", { className: "flag" }, ...words);

function repeats(line, box) {
  const others = Object.values(line.counts).reduce((sum, posts) => sum + posts) - 1;
  const variant = (each) => element("div", { className: "variant" }, box([each.key], "This post"), element("div", {}, text(each.text), each.posts.map((post) => element("div", {}, source(post)))));
  const unlisted = others + 1 - line.variants.reduce((sum, each) => sum + each.posts.length, 0);
  return others && folded(`and ${count(others, "repeat")}`, element("div", { className: "many" }, line.variants.map(variant), unlisted && faint(`and ${unlisted.toLocaleString("en")} more`)));
}

// `box(keys, label)` makes a tick. The first line's media and evidence stand beside the card's lines, and not in it.
export function drawLine(line, number, box, shownFiles) {
  const isFirst = number === 1;
  const media = line.media.filter((each) => !shownFiles.includes(each.file));
  const hasOwnWords = line.words && (isFirst || media.length);
  const content = element(
    "div",
    { className: "content" },
    element(
      "div",
      {},
      text(line.text),
      hasOwnWords && element("p", { className: "words" }, "In the picture: ", text(line.words, "bdi")),
      (line.text.lacks || line.other_media) && paragraph(line.text.lacks && flag("Lacks “", isolated(line.text.lacks), "”"), line.other_media && flag(line.other_media)),
      line.unread.map(unread),
    ),
    media.length && element("div", { className: "thumbnails" }, media.map((each) => medium(each, "small"))),
  );
  const body = element(
    "div",
    {},
    content,
    line.words_problem && (isFirst || media.length) && paragraph(faint(WORDS_PROBLEMS[line.words_problem])),
    element("div", { className: "sources" }, source(line.variants[0].posts[0]), repeats(line, box)),
    line.label === "disputed" && paragraph(element("b", {}, "Disagreement"), !line.may_settle && ". Your mark made it, so a colleague settles it, unless you change your mark."),
    saidWithNotes(line.marks),
    line.history.length > line.marks.length && folded("history", said(line.history)),
    !isFirst && evidence(line),
  );
  const tick = element("label", { className: "tick" }, box(Object.keys(line.counts), `Line ${number}`), number < 10 && element("kbd", {}, String(number)));
  return element("div", { className: `line ${isFirst ? "first" : ""} ${line.state}` }, tick, body);
}
