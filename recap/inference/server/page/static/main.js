// Every action changes the state. The page is then drawn from it, and the server is asked for what follows from it.

import { element, showText } from "./editor.js";
import { onCorrection, showFindings } from "./findings.js";
import { ask, copyOf, FilesLost, json, Unreachable, uploadAgain } from "./server.js";
import { editOf, fingerprint, isTouched, receive, redo, reset, shownText, state, store, takeStep, undo, work } from "./state.js";
import { onStudyChange, reloadBrokenPictures, showStudy } from "./study.js";

const RETRY_MS = 1000;
const TYPING_DELAY_MS = 500;
const TICK_FORCE = "tick Force.";
const $ = (selector) => document.querySelector(selector);

let answered = null; // The fingerprint of the work that `state.view` is for.
let explanation = "";
let drafting = null; // The promise of the calls under way.
let typing = null;
let savedCount = null;

const isCurrent = () => state.drafting && answered === fingerprint();

function show() {
  try {
    store();
  } catch {
    showError(new Error("The browser cannot keep this much text, so a reload would lose it. Shorten it."));
  }
  showStudy();
  $("#work").hidden = !state.view;
  $("#work").disabled = !state.drafting;
  $("#draft-button").textContent = drafting && !state.view ? "Drafting…" : "Draft";
  $("#force").hidden = !state.inputs.force && !$("#error").textContent.includes(TICK_FORCE);
  $("main").ariaBusy = String(Boolean(drafting || typing));
  if (!state.drafting) {
    answered = null;
    showExplanation("");
  }
  if (!state.view) {
    showText("", "");
    return $("#warnings").replaceChildren();
  }
  $("#model").textContent = state.view.model;
  showText(shownText(), state.view.first.text);
  showFindings();
  $("#warnings").replaceChildren(...state.view.warnings.map((warning) => element("p", warning, "warning")));
  $("#state").textContent = describeState();
  // A button that is disabled outright would drop the keyboard's focus.
  const usable = { undo: state.past.length, redo: state.future.length, reset: isTouched() };
  for (const [id, is] of Object.entries(usable)) $(`#${id}`).ariaDisabled = String(!is);
}

function describeState() {
  if (!state.drafting) return "The study has changed. Press Draft: your work stays.";
  if (drafting && !document.activeElement.matches("#text")) return "Writing…";
  if (state.saved === fingerprint()) return savedCount ? `Saved. Reports in the table: ${savedCount}.` : "Saved.";
  if (state.step.edit) return "Edited by you.";
  return isTouched() ? "Corrected by you." : "As the model wrote it. Type to edit.";
}

function showExplanation(html) {
  if (html !== explanation) $("#explanation").innerHTML = explanation = html; // The server's templates escape every value.
}

function showError(error) {
  $("#error").textContent = error?.message.replace(/pass --force.*/, TICK_FORCE) ?? "";
}

async function untilReached(attempt) {
  try {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        $("#connection").textContent = `${error.message} Your work is kept here, and the page keeps trying.`;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  } finally {
    $("#connection").textContent = "";
  }
}

// An answer to work that has changed since is dropped, so it never lands on another study or on newer words.
async function askUntilCurrent() {
  while (state.drafting && !isCurrent()) {
    const asked = fingerprint();
    try {
      const { explanation: html, ...view } = await json(await ask("draft", work(), { ...state.files }));
      if (!state.drafting || asked !== fingerprint()) continue;
      receive(view);
      answered = fingerprint();
      showExplanation(html);
    } catch (error) {
      if (asked === fingerprint()) throw error;
    }
  }
}

function draft() {
  clearTimeout(typing);
  typing = null;
  if (state.drafting && !isCurrent()) {
    drafting ??= untilReached(askUntilCurrent)
      .catch(showError)
      .finally(() => {
        drafting = null;
        reloadBrokenPictures();
        show();
      });
  }
  show();
  return drafting;
}

async function act(action = () => {}) {
  showError(null);
  try {
    await action();
  } catch (error) {
    showError(error);
  }
  reloadBrokenPictures();
  draft();
}

// Sends the work as it is shown. Returns the answer and the work's fingerprint, or nothing if it has no draft.
async function deliver(path) {
  await draft();
  if (!isCurrent()) return null;
  const [sent, content, files] = [fingerprint(), { ...work(), model: state.view.model }, { ...state.files }];
  const answer = await untilReached(() => ask(path, content, files)).catch((error) => {
    answered = null; // The server may have changed.
    throw error;
  });
  state.delivered = sent;
  return { sent, ...answer };
}

async function download(kind) {
  const answer = await deliver(`download/${kind}`);
  if (!answer) return;
  const name = decodeURIComponent(answer.headers.get("Content-Disposition").split("UTF-8''")[1]);
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(answer.body), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function save() {
  const answer = await deliver("save");
  if (answer) [state.saved, savedCount] = [answer.sent, await json(answer)];
}

// After a reload, the files are only on the server; after its restart, only here.
async function recoverFiles() {
  const files = { ...state.files };
  try {
    await Promise.all(Object.values(files).map(copyOf));
  } catch (error) {
    if (!(error instanceof FilesLost)) throw error;
    await uploadAgain(files);
  }
}

onStudyChange(act);
onCorrection(act);
for (const [id, action] of Object.entries({ undo, redo, reset, save })) {
  $(`#${id}`)?.addEventListener("click", ({ target }) => target.ariaDisabled !== "true" && act(action));
}
for (const button of document.querySelectorAll("[data-download]")) {
  button.addEventListener("click", () => act(() => download(button.dataset.download)));
}
$("#text").addEventListener("input", ({ target }) => {
  takeStep({ edit: editOf(target.value, state.step.edit?.base ?? state.view.corrected.text) }, { typed: true });
  clearTimeout(typing);
  typing = setTimeout(act, TYPING_DELAY_MS);
  show();
});
// The browser has one undo stack for the whole page, and would go on to erase the pasted prior report.
addEventListener("keydown", (event) => {
  const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
  if ((key !== "z" && key !== "y") || event.target.matches("textarea[data-input]")) return;
  event.preventDefault();
  if (state.drafting) act(key === "y" || event.shiftKey ? redo : undo);
});
$("#error").addEventListener("click", () => getSelection().isCollapsed && showError(null));

draft();
untilReached(recoverFiles).catch(showError).finally(reloadBrokenPictures);
