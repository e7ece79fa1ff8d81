import { badge, count, element, faint, isolated, link, moment, text } from "./dom.js";
import { picture } from "./pictures.js";

const box = (...children) => element("div", { className: "evidence" }, ...children);

export const said = (marks) =>
  marks.map((mark) =>
    element("span", { className: "said" }, badge(mark.label), mark.settles ? ", settled by " : " by ", isolated(mark.who), mark.at && faint(` ${moment(mark.at)}`)),
  );

export const checkedBefore = (earlier) => box(element("p", {}, element("b", {}, "Checked before: "), said(earlier.marks)), text(earlier.text));

function factCheck({ claim, title, rating, publisher, date, url, same_claim, differs }) {
  const heading = element("b", {}, same_claim ? "A fact-check of what seems the same claim" : "A fact-check that may be related");
  const about = [rating && ["That claim is rated ", element("b", {}, isolated(rating))], publisher && isolated(publisher), date && isolated(date.slice(0, 20).replace(/T\d.*/, "")), url && link(url, "Read it")];
  const details = about.filter(Boolean).flatMap((part, at) => (at ? [" · ", part].flat() : part));
  return box(element("p", {}, heading), text(claim), title && title !== claim && faint(isolated(title)), element("p", {}, details), differs && element("p", {}, element("b", {}, "This post differs in a "), isolated(differs), "."));
}

function sighting([kind, { fake, real, posts }], at, all) {
  const shownAbove = all.slice(0, at).flatMap(([, other]) => other.posts.map((post) => post.id + post.text));
  const tally = [fake && `${count(fake, "post")} labelled fake`, real && `${count(real, "post")} labelled real`];
  const rows = posts.filter((post) => !shownAbove.includes(post.id + post.text)).map((post) => {
    const about = element("p", {}, badge(post.label), faint(` · ${post.date ?? "undated"} · id `, isolated(post.id.slice(0, 80))));
    return element("div", { className: "earlier" }, post.image && picture(post.image, "small"), element("div", {}, about, text(post.text)));
  });
  return box(element("p", {}, element("b", {}, `This ${kind} was seen before`), ` in ${tally.filter(Boolean).join(" and ")}.`), rows);
}

const samePicture = (earlier) =>
  box(element("p", {}, element("b", {}, "This picture was marked under other words: "), said(earlier.marks)), text(earlier.text));

export const evidence = (claim) => [...claim.matches.map(factCheck), ...claim.same_picture.map(samePicture), ...Object.entries(claim.seen).map(sighting)];
