import { element, ui } from "./dom.js";
import { fetchPicture } from "./server.js";

const KEPT = 300;
const loaded = new Map();
const revealed = new Set();

function address(key, large = false) {
  const name = `${key} ${large}`;
  if (!loaded.has(name)) loaded.set(name, fetchPicture(key, large).catch(() => (loaded.delete(name), "")));
  if (loaded.size > KEPT) {
    const [oldest, url] = loaded.entries().next().value;
    loaded.delete(oldest);
    url.then(URL.revokeObjectURL);
  }
  return loaded.get(name);
}

// A click shows a blurred picture, and opens any other large. It never changes a tick.
export function picture(key, className = "") {
  const image = element("img", { alt: "Picture" });
  address(key).then((url) => (image.src = url));
  const button = element("button", { className: `picture ${className}`, title: "Show large" }, image);
  button.classList.toggle("revealed", revealed.has(key));
  button.onclick = async () => {
    if (ui.blur.checked && !revealed.has(key)) {
      revealed.add(key);
      return button.classList.add("revealed");
    }
    const large = element("img", { alt: "Picture", src: image.src });
    ui.viewer.replaceChildren(large);
    ui.viewer.showModal();
    large.src = await address(key, true);
  };
  return button;
}

ui.viewer.onclick = () => ui.viewer.close();
ui.blur.checked = localStorage.blur === "true";
ui.blur.onchange = () => {
  localStorage.blur = ui.blur.checked;
  revealed.clear();
  for (const node of document.querySelectorAll(".revealed")) node.classList.remove("revealed");
};
