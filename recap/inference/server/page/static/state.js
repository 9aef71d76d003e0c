// The page's one state. It outlasts a reload in the tab's session storage, and holds no image.

const STORAGE_KEY = "recap-1";
const MOST_STEPS = 100;
const TYPING_PAUSE_MS = 1000;

// `findings` holds what the reader set of each, `changes` the study's, and `edit` the reader's `text` with its `base`.
const untouched = () => ({ findings: {}, changes: null, edit: null });
const empty = () => ({
  files: {},
  inputs: { prior_text: "", indication: "", force: false },
  drafting: false, // Has Draft been pressed since the inputs last changed?
  step: untouched(),
  past: [],
  future: [],
  view: null, // The server's last answer.
  saved: null, // The work as it was last saved.
  delivered: null, // And as it was last saved or downloaded.
});

export const state = { ...empty(), ...JSON.parse(sessionStorage.getItem(STORAGE_KEY)) };
let lastTyped = -Infinity;

export const store = () => sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
export const clear = () => Object.assign(state, empty());
export const isTouched = () => JSON.stringify(state.step) !== JSON.stringify(untouched());
export const shownText = () => state.step.edit?.text ?? state.view.corrected.text;

// As the server takes it.
export function work() {
  const files = Object.fromEntries(Object.entries(state.files).map(([role, file]) => [role, file.key]));
  return { inputs: { ...state.inputs, files }, ...state.step };
}
export const fingerprint = () => JSON.stringify(work());

// Keys that follow each other without a pause are one step to undo.
export function takeStep(changes, { typed = false } = {}) {
  if (!typed || performance.now() - lastTyped > TYPING_PAUSE_MS) state.past = [...state.past, state.step].slice(-MOST_STEPS);
  lastTyped = typed ? performance.now() : -Infinity;
  state.step = { ...state.step, ...changes };
  state.future = [];
}

export const reset = () => takeStep(untouched());
export const undo = () => move(state.past, state.future);
export const redo = () => move(state.future, state.past);

function move(from, to) {
  if (!from.length) return;
  to.push(state.step);
  state.step = from.pop();
  lastTyped = -Infinity;
}

export const editOf = (text, base) => (text === base ? null : { text, base });

export function receive(view) {
  state.view = view;
  state.step = { ...state.step, edit: editOf(view.text, view.corrected.text) };
}
