import { addressOf } from "./address.js";
import { badge, count, element, faint, folded, isolated, joined, link, moment, paragraph, text, withLinks } from "./dom.js";
import { picture } from "./media.js";

const box = (heading, ...children) => element("div", { className: "evidence" }, element("h3", {}, heading), ...children);

export const said = (marks) =>
  marks.map((mark) =>
    element("span", { className: "said" }, badge(mark.label), mark.settles ? ", settled by " : " by ", isolated(mark.who), mark.at && faint(` ${moment(mark.at)}`)),
  );

export const saidWithNotes = (marks) => marks.map((mark) => [paragraph(said([mark])), mark.note && withLinks(mark.note)]);

const DIFFERS = { contradiction: "This post seems to contradict that claim.", unstated: "This post may not say all that the claim says." };

function factCheck({ claim, title, summary, rating, publisher, date, url, same_claim, differs, is_finding }) {
  const heading = `${is_finding ? "Your team's finding" : "A fact-check"} ${same_claim ? "on the claim in this post" : "that may be related"}`;
  const about = [rating && ["That claim is rated ", element(same_claim ? "b" : "span", {}, isolated(rating))], publisher && isolated(publisher), date && isolated(date.slice(0, 20).replace(/T\d.*/, "")), url && link(url, "Read it")];
  const isNew = (words) => words && words !== claim.parts.map(([part]) => part).join("");
  return box(
    heading,
    text(claim),
    paragraph(joined(about)),
    DIFFERS[differs] && paragraph(faint(DIFFERS[differs])),
    isNew(title) && paragraph(faint(isolated(title))),
    isNew(summary) && withLinks(summary),
  );
}

// In an album, a piece of evidence shows which of the pictures it is about.
function which(file, line) {
  const at = line.media.findIndex((each) => each.file === file);
  const kind = line.media[at]?.frames.length ? "video" : "picture";
  return line.media.length < 2 ? `This ${kind}` : at < 0 ? "One of these pictures" : `Its ${kind} ${at + 1} of ${line.media.length}`;
}

function otherPost({ id, date, image, text: words, label, key, url }) {
  const links = [key && element("a", { href: addressOf({ post: key }) }, "its card"), url && link(url, "original")];
  const source = faint(joined([label && `labelled ${label}`, date ? moment(date) : "undated", ["id ", isolated(id.slice(0, 80))], ...links]));
  return element("div", { className: "earlier" }, image && picture(image, "small"), element("div", {}, text(words), source));
}

function sighting({ about, file, fake, real, posts, same_caption }, line) {
  const tally = [fake && `${count(fake, "post")} labelled fake`, real && `${count(real, "post")} labelled real`].filter(Boolean).join(" and ");
  const isRecaptioned = about === "picture" && !same_caption;
  const heading = about === "text" ? "Much the same words were seen before" : `${which(file, line)} was seen before${same_caption === false ? ", under another caption" : ""}`;
  return box(heading, posts.map(otherPost), paragraph(faint(`In ${tally}.`, isRecaptioned && " Their label says nothing of this caption.")));
}

function markedPicture(other, line) {
  const heading = `${which(other.file, line)} ${other.is_earlier ? "was seen before, under another caption" : "is also in a post with other words"}`;
  return box(heading, otherPost(other), saidWithNotes(other.marks), other.marks.length && paragraph(faint("That mark says nothing of this caption.")));
}

export function evidence(line) {
  const ofPictures = line.sightings.filter((each) => each.about === "picture");
  const ids = ofPictures.flatMap((each) => each.posts.map((post) => post.id));
  const ofText = line.sightings.filter((each) => each.about === "text" && each.posts.some((post) => !ids.includes(post.id)));
  // A colleague's note on a post that reads alike is shown at once, though with no rating in bold.
  const isShown = (check) => check.same_claim || (check.is_finding && check.differs !== "contradiction");
  const others = line.checks.filter((check) => !isShown(check));
  return [
    ...ofPictures.map((each) => sighting(each, line)),
    ...line.marked_pictures.map((each) => markedPicture(each, line)),
    ...line.checks.filter(isShown).map(factCheck),
    ...ofText.map((each) => sighting(each, line)),
    others.length && folded(`${count(others.length, "fact-check")} that may be related`, others.map(factCheck)),
  ].filter(Boolean);
}
