import { ask } from "./dom.js";

// A reload keeps its card. The name and the token are kept for this desk's address alone.
sessionStorage.session ??= String(Math.random());
let asking;

export async function askName() {
  localStorage.who = await ask("Your name, which colleagues will see beside your marks", { value: localStorage.who ?? "" });
}

// No answer came from the desk itself, so a request may or may not have reached it.
export class NoAnswer extends Error {}

// A header holds bytes, so a token with other letters than ASCII's is sent as its UTF-8.
const asHeader = (token) => String.fromCharCode(...new TextEncoder().encode(token));

async function request(path, { patience, ...options } = {}) {
  for (;;) {
    const token = localStorage.token;
    const headers = { "X-Desk": "1", "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${asHeader(token)}` }) };
    const response = await fetch(`api/${path}`, { ...options, headers, signal: patience && AbortSignal.timeout(patience) }).catch(noAnswer);
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail } = await response.json().catch(noAnswer); // A proxy's own error page is no JSON.
      throw detail ? new Error(detail) : noAnswer();
    }
    if (token !== localStorage.token) continue;
    asking ??= ask(token ? "That token was wrong. The desk's token" : "The desk's token", { type: "password", maxLength: 500 });
    localStorage.token = await asking;
    asking = undefined;
  }
}

function noAnswer() {
  throw new NoAnswer("The desk does not answer.");
}

const posted = (values) => ({ method: "POST", body: JSON.stringify({ who: localStorage.who, session: sessionStorage.session, ...values }) });

export const send = async (path, values) => (await request(path, { ...posted(values), patience: 15000 })).json().catch(noAnswer);

// An image, a video or a link cannot send the token, so files are fetched.
export const fetchFile = async (path, values) => URL.createObjectURL(await (await request(path, values && posted(values))).blob());
