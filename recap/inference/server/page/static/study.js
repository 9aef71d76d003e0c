// The study's files, texts and pictures. The page holds one patient: all else goes with the current image.

import { copyOf, forget, pictureAddress, upload } from "./server.js";
import { clear, fingerprint, isTouched, state } from "./state.js";

const $ = (selector) => document.querySelector(selector);
const inputs = $("#inputs");
const boxes = [...inputs.querySelectorAll(".file")];
const fields = [...inputs.querySelectorAll("[data-input]")];
const figures = [...document.querySelectorAll("film-viewer figure")];
const keysOf = (files) => Object.values(files).map((file) => file.key);
let uploads = Promise.resolve();

export function showStudy() {
  const { image, prior_report: report } = state.files;
  $("#welcome").hidden = Boolean(image);
  for (const part of ["film-viewer", "#new-study", "#history"]) $(part).hidden = !image;
  $("#synthetic").hidden = !image?.synthetic;
  $("#patient").textContent = image ? [image.patient, image.name].filter(Boolean).join(" · ") : "";
  $("#prior-file").hidden = !report;
  $("#prior-file p").textContent = report?.text ?? "";
  $("#pasted").hidden = report && !state.inputs.prior_text;
  for (const box of boxes) {
    const file = state.files[box.dataset.role];
    box.hidden = !image && box.dataset.role !== "image";
    box.classList.toggle("filled", Boolean(file));
    box.querySelector(".name").textContent = box.title = file?.name ?? "Choose or drop";
    box.querySelector("button")?.toggleAttribute("hidden", !file);
  }
  for (const field of fields) {
    const value = state.inputs[field.dataset.input];
    if (field[valueOf(field)] !== value) field[valueOf(field)] = value;
  }
  for (const figure of figures) showPicture(figure, state.files[figure.dataset.role]);
}

const valueOf = (field) => (field.type === "checkbox" ? "checked" : "value");

function showPicture(figure, file) {
  const picture = figure.querySelector("img");
  figure.hidden = !file;
  figure.querySelector("span").textContent = file ? file.acquired || file.name : "";
  if (figure.dataset.key === file?.key) return;
  picture.removeAttribute("src"); // Or the last patient's would stay until the next has loaded.
  delete figure.dataset.key;
  if (file) [figure.dataset.key, picture.src] = [file.key, pictureAddress(file.key)];
  $("film-viewer").reset();
}

// Once the server holds the files again.
export function reloadBrokenPictures() {
  for (const picture of figures.map((figure) => figure.querySelector("img"))) {
    if (picture.src && picture.complete && !picture.naturalWidth) picture.src = picture.getAttribute("src");
  }
}

function mayLeaveStudy() {
  const isSafe = !isTouched() || state.delivered === fingerprint();
  return isSafe || confirm("Your work on this study is neither saved nor downloaded. Discard it?");
}

function leaveStudy(nextKey) {
  forget(keysOf(state.files).filter((key) => key !== nextKey));
  clear();
}

function setFile(role, file) {
  const former = state.files[role];
  if (file) state.files[role] = file;
  else delete state.files[role];
  if (former && !keysOf(state.files).includes(former.key)) forget([former.key]);
  state.drafting = false;
}

async function choose(role, files) {
  if (files.length !== 1) throw new Error("Choose one file for each box.");
  const file = await upload(role, files[0]);
  if (file.key === state.files[role]?.key) return; // The same again, perhaps for a server that had lost it.
  if (role === "image") {
    if (!mayLeaveStudy()) return forget([file.key]);
    leaveStudy(file.key);
  }
  setFile(role, file);
}

async function openExample({ files, priorText }) {
  for (const [role, file] of Object.entries(files)) await choose(role, [await copyOf(file)]);
  state.inputs.prior_text = priorText;
  state.drafting = true;
}

// `act` runs an action, and then shows the state or the error.
export function onStudyChange(act) {
  // One at a time and in the reader's order, so that a slow upload cannot join the next patient.
  const inTurn = (action) => {
    uploads = uploads.then(() =>
      act(async () => {
        inputs.ariaBusy = "true";
        await Promise.resolve().then(action).finally(() => (inputs.ariaBusy = null));
      }),
    );
  };
  for (const box of boxes) {
    const { role } = box.dataset;
    const take = (files) => files.length && inTurn(() => choose(role, files));
    box.querySelector("input").addEventListener("change", ({ target }) => {
      take([...target.files]);
      target.value = "";
    });
    box.addEventListener("drop", (event) => take([...event.dataTransfer.files]));
    box.querySelector("button")?.addEventListener("click", () => {
      box.querySelector("input").focus();
      inTurn(() => setFile(role, null));
    });
  }
  // A file that is dropped beside a box would replace the page.
  for (const type of ["dragover", "drop"]) {
    addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  }
  for (const field of fields) {
    field.addEventListener("input", () =>
      act(() => {
        state.inputs[field.dataset.input] = field[valueOf(field)];
        state.drafting = false;
      }),
    );
  }
  for (const button of document.querySelectorAll("[data-example]")) {
    button.addEventListener("click", () => inTurn(() => openExample(JSON.parse(button.dataset.example))));
  }
  $("#new-study").addEventListener("click", () => inTurn(() => mayLeaveStudy() && leaveStudy()));
  $("#draft-button").addEventListener("click", () => inTurn(() => (state.drafting = true)));
}
