// One row a finding: what the draft was written from, and the controls that correct it.

import { state, takeStep } from "./state.js";

const section = document.getElementById("findings");
const rows = [...section.querySelectorAll("[data-finding]")];
const studyChanges = [...section.querySelectorAll("#changes input")];

export function showFindings() {
  const { first, corrected, follow_up } = state.view;
  section.classList.toggle("first-visit", !follow_up);
  for (const row of rows) {
    const name = row.dataset.finding;
    row.hidden = !first.findings[name]?.assessed;
    if (!row.hidden) showRow(row, corrected.findings[name], state.step.findings[name]);
  }
  const changes = state.step.changes ?? corrected.changes;
  for (const box of studyChanges) box.checked = changes.includes(box.value);
  section.querySelector("#changes").classList.toggle("set", state.step.changes !== null);
  const unassessed = Object.keys(first.findings).filter((name) => !first.findings[name].assessed);
  section.querySelector("#not-assessed").textContent = unassessed.length
    ? `Not assessed, so write these yourself: ${unassessed.join(", ")}.`
    : "";
}

function showRow(row, drafted, set) {
  const shown = { ...drafted, ...set };
  row.classList.toggle("positive", shown.present);
  row.classList.toggle("set", Boolean(set));
  for (const control of row.querySelectorAll("[data-field]")) {
    const { field } = control.dataset;
    control.classList.toggle("set", set?.[field] !== undefined);
    if (field === "present") control.checked = shown.present;
    else if (control.matches("select")) control.value = shown[field];
    else control.textContent = shown[field];
    if (field !== "present" && field !== "change") control.hidden = !shown.present;
    // Of a finding that is absent, "better" means that it has gone.
    if (field === "change") Object.assign(control.options[1], { value: "better", text: shown.present ? "better" : "resolved" });
  }
  row.querySelector(".hedged").hidden = !(shown.present && shown.hedged);
  row.querySelector(".probability").textContent = shown.probability.toFixed(2);
  row.querySelector(".level").setAttribute("width", 100 * shown.probability);
  row.querySelector("path").setAttribute("d", shown.threshold === null ? "" : `M${100 * shown.threshold} 0v20`);
}

// Only what differs from the model's own is a correction, so setting it back restores the model's draft.
function corrected(set, own, field, value) {
  if (field === "present") return value === own.present ? {} : { present: value };
  const next = { ...set, [field]: value };
  if (field === "change" && (value === "worse" || value === "stable")) next.present = true;
  if (next.present === own.present) delete next.present;
  if (set?.[field] && next.present === undefined && value === own[field]) delete next[field];
  return next;
}

function setFinding(name, set) {
  const findings = { ...state.step.findings, [name]: set };
  if (!Object.keys(set).length) delete findings[name];
  takeStep({ findings });
}

export function onCorrection(then) {
  for (const row of rows) {
    const name = row.dataset.finding;
    row.addEventListener("change", ({ target }) => {
      const { field } = target.dataset;
      const value = field === "present" ? target.checked : target.value;
      setFinding(name, corrected(state.step.findings[name], state.view.first.findings[name], field, value));
      then();
    });
    row.querySelector(".revert").addEventListener("click", () => {
      setFinding(name, {});
      row.querySelector("input").focus(); // The button goes.
      then();
    });
  }
  section.querySelector("#changes").addEventListener("change", () => {
    const changes = studyChanges.filter((box) => box.checked).map((box) => box.value);
    takeStep({ changes: String(changes.toSorted()) === String(state.view.first.changes.toSorted()) ? null : changes });
    then();
  });
}
