// Where the page is. It is all in the address, so any card or list can be reloaded, kept or sent to a colleague.
const LISTS = ["todo", "confirm", "disputed", "findings", "beyond"];

export function here() {
  const values = Object.fromEntries(new URLSearchParams(location.search));
  return {
    ...values,
    list: LISTS.includes(values.list) ? values.list : "todo",
    card: /^\d{1,15}$/.test(values.card) ? Number(values.card) : undefined,
    post: /^[0-9a-f]{32}$/.test(values.post) ? values.post : undefined,
  };
}

export const addressOf = (place) => `?${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export function amend(changes) {
  const address = addressOf({ ...here(), ...changes });
  if (address !== location.search) history.replaceState(null, "", address);
}

// A link within the desk changes the page without loading it again.
export function followLinks(arrive) {
  addEventListener("popstate", arrive);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    arrive();
  });
}
