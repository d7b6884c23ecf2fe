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
  if (event.kind !== "yaml" || before.goal !== state.goal || before.method !== state.method) paintYaml();
}

function offerUnreadYaml(text, taken) {
  const restore = () => {
    [byId("yaml").value, yamlTaken] = [text, taken];
    closeToast();
    editYaml();
  };
  toast("Your edit of the YAML could not be read, so the text follows the form again.", button("Undo", restore, { id: "undo" }));
}

function paintYaml() {
  const editor = byId("yaml");
  if (!editor || yamlEdited || yamlRefusal || events.some(({ kind }) => kind === "yaml")) return;
  yamlTaken = current.yaml;
  if (editor.value === current.yaml) return;
  const caret = editor.selectionStart;
  editor.value = current.yaml;
  editor.setSelectionRange(caret, caret);
}
