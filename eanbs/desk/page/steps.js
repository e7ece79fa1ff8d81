// A step is one mark or one undoing. Nothing on the page changes until the desk has said that it is on disk.
import { ui } from "./dom.js";
import { NoAnswer, send } from "./server.js";

let doubtful; // A step whose answer was lost, with what is to follow if it turns out to be saved.
let isUnsaved = false;

export const doubtfulStep = () => doubtful?.step;

export function complain(error) {
  if (!isUnsaved) ui.problem.textContent = error?.message ?? "";
}

function fail(message) {
  isUnsaved = true;
  ui.notice.textContent = "";
  ui.problem.textContent = message;
}

export function forgetFailure() {
  isUnsaved = Boolean(doubtful);
}

// The desk counts a step once, so it is safe to send it a second time.
export async function take(path, values, afterwards) {
  const step = crypto.getRandomValues(new BigUint64Array(2)).join("");
  const attempt = () => send(path, { ...values, step });
  try {
    await attempt().catch((error) => (error instanceof NoAnswer ? attempt() : Promise.reject(error)));
  } catch (error) {
    if (!(error instanceof NoAnswer)) return fail(`Your mark was not saved. ${error.message}`);
    doubtful = { step, afterwards };
    return fail("The desk does not answer, so your mark may not be saved. This page will say when it knows.");
  }
  isUnsaved = false;
  await afterwards(step).catch(complain);
}

export async function resolveDoubt(isSaved) {
  const { step, afterwards } = doubtful;
  [doubtful, isUnsaved] = [undefined, false];
  if (isSaved) await afterwards(step);
  else fail("Your mark was not saved. The desk answers again, so try once more.");
}
