// A step is one mark or one undoing. Nothing on the page changes until the desk has said that it is on disk.
import { ui } from "./dom.js";
import { NoAnswer, send } from "./server.js";

// A step whose answer has not come, with what can be undone if it turns out to be saved. It outlasts a reload.
let doubtful = JSON.parse(sessionStorage.doubtful ?? "null");
let isUnsaved = false;

export const doubtfulStep = () => doubtful?.step;
export const undoable = () => JSON.parse(sessionStorage.undoable ?? "[]");
export const keepUndoable = (steps) => (sessionStorage.undoable = JSON.stringify(steps.slice(-200)));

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

// The desk counts a step once, so it is safe to send it a second time. `undoableAfter` is given the step's name.
export async function take(path, values, undoableAfter, afterwards) {
  const step = crypto.getRandomValues(new BigUint64Array(2)).join("");
  const taken = { step, undoable: undoableAfter(step), afterwards };
  const attempt = () => send(path, { ...values, step });
  sessionStorage.doubtful = JSON.stringify(taken);
  try {
    await attempt().catch((error) => (error instanceof NoAnswer ? attempt() : Promise.reject(error)));
  } catch (error) {
    if (!(error instanceof NoAnswer)) return conclude(taken, error.message);
    doubtful = taken;
    return fail("The desk does not answer, so your mark may not be saved. This page will say when it knows.");
  }
  await conclude(taken).catch(complain);
}

export const resolveDoubt = (isSaved) => conclude(doubtful, !isSaved && "The desk answers again, so try once more.");

async function conclude(taken, failure) {
  [doubtful, isUnsaved] = [null, false];
  sessionStorage.removeItem("doubtful");
  if (failure) return fail(`Your mark was not saved. ${failure}`);
  keepUndoable(taken.undoable);
  await taken.afterwards?.();
}
