import { addressOf, amend, here } from "./address.js";
import { badge, count, element, faint, isolated, joined, moment, paragraph, text, ui, withLinks } from "./dom.js";
import { picture } from "./media.js";
import { fetchFile, send } from "./server.js";
import { complain } from "./steps.js";

const DAYS = 14;
const AT_ONCE = 50;
let turn = 0;
let limit = AT_ONCE;

// The day is the reviewer's own, and the desk keeps its times in UTC.
function filter() {
  const { day, label, reviewer } = here();
  const utc = (time) => new Date(`${day}T${time}`).toISOString().replace(".000Z", "+00:00");
  return { label, reviewer, ...(Date.parse(day) && { since: utc("00:00:00"), until: utc("23:59:59") }) };
}

// The list is asked for from its start each time, so that colleagues' new marks neither hide nor double a finding.
export async function showFindings() {
  const own = ++turn;
  const answer = await send("findings", { ...filter(), limit });
  const state = JSON.stringify([answer, here()]);
  if (own !== turn || state === ui.findingList.shown) return;
  ui.findingList.shown = state;
  const { count: found, findings, reviewers } = answer;
  const names = ["", ...new Set([...reviewers, here().reviewer].filter(Boolean))];
  ui.filters.reviewer.replaceChildren(...names.map((value) => element("option", { value }, value || "Anyone")));
  for (const field of ui.filters.elements) field.value = here()[field.name] ?? "";
  ui.found.textContent = count(found, "finding");
  ui.findingList.replaceChildren(...findings.map(drawFinding));
  ui.moreFindings.hidden = ui.findingList.children.length >= found;
  ui.csv.disabled = !found;
}

function drawFinding(finding) {
  const { label, reviewers, marked_at, notes, posts, reach, days } = finding;
  const waiting = days.reduce((sum, [, , copies]) => sum + copies, 0);
  const who = [badge(label), " by ", isolated(reviewers.join(", ")), marked_at && faint(` ${moment(marked_at)}`)];
  const figures = [count(posts, "post"), waiting && `${waiting.toLocaleString("en")} more to confirm`, reach && `${reach.toLocaleString("en")} shares or views`];
  const claim = element("a", { href: addressOf({ post: finding.post }) }, text(finding.text));
  const about = element("div", { className: "about" }, paragraph(who), claim, notes.map(({ note, who }) => [faint(isolated(who), ":"), withLinks(note)]));
  return element("li", {}, about, finding.picture && picture(finding.picture, "small"), element("div", { className: "spread" }, paragraph(joined(figures)), drawDays(days)));
}

// There is a bar for each of the last days, with the quiet ones between them, so that growth shows.
function drawDays(days) {
  const [first, last] = [days[0][0], days.at(-1)[0]];
  if (first === last) return faint(moment(first));
  const byDay = new Map(days.map(([day, marked, copies]) => [day, marked + copies]));
  const calendar = Array.from({ length: DAYS }, (_, at) => new Date(Date.parse(last) - (DAYS - 1 - at) * 864e5).toISOString().slice(0, 10)).filter((day) => day >= first);
  const most = Math.max(...calendar.map((day) => byDay.get(day) ?? 0));
  const bars = calendar.map((day) => {
    const posts = byDay.get(day) ?? 0;
    const bar = element("span", { title: `${moment(day)}: ${count(posts, "post")}` }, calendar.length <= 7 && String(posts));
    bar.style.borderBottomWidth = `${1 + (28 * posts) / most}px`;
    return bar;
  });
  return [element("div", { className: "bars" }, bars), faint(`${moment(calendar[0])} to ${moment(last)}`, calendar[0] > first && `, first on ${moment(first)}`)];
}

async function download(format) {
  const href = await fetchFile(`findings.${format}`, { ...filter(), address: location.origin + location.pathname });
  element("a", { href, download: `findings.${format}` }).click();
  await showFindings();
}

ui.filters.onsubmit = (event) => event.preventDefault();
ui.filters.onchange = ({ target }) => {
  amend({ [target.name]: target.value });
  showFindings().catch(complain);
};
ui.moreFindings.onclick = () => {
  limit += AT_ONCE;
  showFindings().catch(complain);
};
for (const format of ["csv", "json"]) ui[format].onclick = () => download(format).catch(complain);
