"""What the browser does by itself, so that no delay of the server can leave two patients on the page."""

# Takes the boxes, the pasted text and the form as it last stood (`service.Form`). Returns those, and the view.
KEEP_ONE_PATIENT = """(...values) => {
  const names = ["images", "laterals", "prior_images", "reports"];
  const unchanged = { __type__: "update" };
  const [pasted, last] = values.slice(names.length);
  const before = JSON.parse(last);
  // Our upload route answers with keys where Gradio's gives paths. Only those go back to the server.
  const keysOf = (files) => files.map((file) => file.path);

  const held = names.map((_, box) => [values[box]].flat().filter(Boolean));
  // Gradio adds an upload to what its box holds. Here it replaces that.
  let kept = held.map((files, box) => {
    const added = files.filter((file) => !before[names[box]].includes(file.path));
    return added.length ? added : files;
  });
  // All else belongs to the current image, and goes with it.
  const isNewPatient = !kept[0].length || String(keysOf(kept[0])) !== String(before.images);
  if (isNewPatient) kept = kept.map((files, box) => (box ? [] : files));
  const text = isNewPatient ? "" : pasted || "";

  const keys = Object.fromEntries(names.map((name, box) => [name, keysOf(kept[box])]));
  const form = JSON.stringify({ ...keys, text });
  return [
    ...kept.map((files, box) => (files.length === held[box].length ? unchanged : files.length ? files : null)),
    text === (pasted || "") ? unchanged : text,
    form,
    isNewPatient && form !== last ? "" : unchanged,
  ];
}"""

# An answer names the form that it is for. If the boxes have changed since, it is not shown.
SHOW_IF_CURRENT = """(answer, form) => {
  const { asked, view } = JSON.parse(answer);
  return asked === form ? view : { __type__: "update" };
}"""
