import { element, faint, link, paragraph, ui } from "./dom.js";
import { fetchFile } from "./server.js";

const KEPT = 300;
const loaded = new Map();
const revealed = new Set();

const UNREAD = {
  url: "It links to a picture or a video that was not downloaded.",
  missing: "Its picture is missing.",
  outside_root: "Its picture is missing.",
};

function address(path) {
  if (!loaded.has(path)) loaded.set(path, fetchFile(path).catch(() => void loaded.delete(path)));
  if (loaded.size > KEPT) {
    const [oldest, url] = loaded.entries().next().value;
    loaded.delete(oldest);
    url.then(URL.revokeObjectURL);
  }
  return loaded.get(path);
}

// A click shows a blurred picture, and opens any other large. It never changes a tick.
export function picture(key, className = "", open = () => showLarge(key)) {
  const image = element("img", { alt: "Picture" });
  const button = element("button", { className: `picture ${className}`, title: "Show large" }, image);
  address(`pictures/${key}`).then((url) => (url ? (image.src = url) : button.replaceWith(element("p", { className: "absent" }, "The picture is missing from the desk's folder."))));
  button.classList.toggle("revealed", revealed.has(key));
  button.onclick = () => {
    if (!ui.blur.checked || revealed.has(key)) return open();
    revealed.add(key);
    button.classList.add("revealed");
  };
  return button;
}

async function showLarge(key) {
  const large = element("img", { alt: "Picture", src: await address(`pictures/${key}`) });
  ui.viewer.replaceChildren(large);
  ui.viewer.showModal();
  large.src = await address(`pictures/${key}?large=true`);
}

async function play({ file, frames }) {
  const player = element("video", { controls: true, autoplay: true, onclick: (event) => event.stopPropagation() });
  const stills = element("div", { className: "frames" }, frames.map((key) => picture(key, "small revealed")));
  stills.onclick = (event) => event.stopPropagation();
  ui.viewer.replaceChildren(player, stills);
  ui.viewer.showModal();
  const url = await address(`videos/${file}`);
  if (!url) return player.replaceWith(paragraph("The video is missing from the desk's folder."));
  const saved = element("a", { href: url, download: "video" }, "Download it");
  Object.assign(player, { src: url, onerror: () => player.replaceWith(paragraph("This browser cannot play the video. ", saved, ".")) });
}

// A video takes the room of one picture. Its other frames are shown when it plays.
export function medium(each, className) {
  if (!each.frames.length) return picture(each.file, className);
  const button = picture(each.frames[0], `${className} video`, () => play(each));
  button.title = "Play the video";
  button.append(element("span", {}, "▶ Video"));
  return button;
}

export function unread({ url, problem }) {
  const words = UNREAD[problem] ?? `Its picture or video could not be used (${problem.replace("_", " ")}).`;
  return element("p", { className: "absent" }, words, url && [" ", link(url, faint(url.slice(0, 80)))]);
}

ui.viewer.onclick = () => ui.viewer.close();
ui.viewer.onclose = () => ui.viewer.replaceChildren();
ui.blur.checked = localStorage.blur === "true";
ui.blur.onchange = () => {
  localStorage.blur = ui.blur.checked;
  revealed.clear();
  for (const node of document.querySelectorAll(".revealed")) node.classList.remove("revealed");
};
