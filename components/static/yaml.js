// The Recipe tab's editor. It follows the state, whether or not that makes a valid recipe.

let yamlTaken = ""; // The last text that agreed with the state. An edit is what differs from it.
let yamlEdited = false; // The editor holds an edit that has not been reported.
let yamlRefusal = null; // Why its text cannot be read.

function takeYaml() {
  if (!yamlEdited) return;
  yamlEdited = false;
  report({ kind: "yaml", text: byId("yaml").value });
}

function editYaml() {
  yamlEdited = true;
  refreshSoon(250);
}

function refuseYaml(refusal) {
  yamlRefusal = refusal;
  if (byId("yaml")) byId("yaml").ariaInvalid = refusal && "true";
  byId("yaml-error")?.replaceChildren(refusal?.message ?? "");
}

function dropYaml() {
  yamlEdited = false;
  refuseYaml(null);
}

function followWithYaml(event, before) {
  if (event.kind === "yaml") yamlTaken = event.text;
  else if (yamlRefusal) offerUnreadYaml(byId("yaml").value, yamlTaken);
  refuseYaml(null);
  // While the user types there, the text is replaced only if its comments and its method went out of date.
  if (event.kind !== "yaml" || document.activeElement !== byId("yaml")) paintYaml();
  else if (before.goal !== state.goal || before.method !== state.method) paintAroundCaret();
}

// Never the line that is being typed: what is typed next would join text that the user did not write.
function paintAroundCaret() {
  const editor = byId("yaml");
  const start = editor.value.lastIndexOf("\n", editor.selectionStart - 1) + 1;
  const [line] = editor.value.slice(start).split("\n");
  const found = `\n${current.yaml}`.indexOf(`\n${line}\n`);
  if (line.trim() && found >= 0) paintYaml(found + editor.selectionStart - start);
}

function offerUnreadYaml(text, taken) {
  const restore = () => {
    [byId("yaml").value, yamlTaken] = [text, taken];
    closeToast();
    editYaml();
  };
  toast("Your edit of the YAML could not be read, so the text follows the form again.", button("Undo", restore, { id: "undo" }));
}

function paintYaml(caret = byId("yaml")?.selectionStart) {
  const editor = byId("yaml");
  if (!editor || yamlEdited || yamlRefusal || events.some(({ kind }) => kind === "yaml")) return;
  yamlTaken = current.yaml;
  if (editor.value === current.yaml) return;
  editor.value = current.yaml;
  editor.setSelectionRange(caret, caret);
}
