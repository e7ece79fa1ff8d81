import { ask } from "./dom.js";

// A reload keeps its card. The name and the token are kept for this desk's address alone.
sessionStorage.session ??= String(Math.random());
let asking;

export async function askName() {
  localStorage.who = await ask("Your name, which colleagues will see beside your marks", { value: localStorage.who ?? "" });
}

async function request(path, options = {}) {
  for (;;) {
    const token = localStorage.token;
    const headers = { "X-Desk": "1", "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(15000) }).catch(() => {
      throw new Error("The desk does not answer.");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail } = await response.json().catch(() => ({}));
      throw new Error(detail ?? `The desk answered ${response.status}.`);
    }
    if (token !== localStorage.token) continue;
    asking ??= ask(token ? "That token was wrong. The desk's token" : "The desk's token", { type: "password", maxLength: 500 });
    localStorage.token = (await asking).replace(/[^ -~]/g, "");
    asking = undefined;
  }
}

export async function send(path, values) {
  const body = JSON.stringify({ who: localStorage.who, session: sessionStorage.session, ...values });
  return (await request(path, { method: "POST", body })).json();
}

// An image element cannot send the token, so pictures are fetched.
export const fetchPicture = async (key, large) => URL.createObjectURL(await (await request(`pictures/${key}?large=${large}`)).blob());
