// The form's state. Widgets tell it what the user typed; it writes to them only when the user asks for that.

const SOURCE_DETAILS = ["config", "split", "format", "prompt_column", "response_column", "prompt_template", "sheet", "encoding", "delimiter"];
const state = { values: {}, files: {}, goal: "chat", view: "beginner" };
const visibility = make("style");
let declared; // What page.py says of the options, presets and limits.
let writes = {};
let revealed = new Set(); // Expert fields that the beginner view shows, because the user went to them.

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const fieldId = (key) => key.replace(".", "-");
const defaultOf = (key) => declared.options[key].default;
const defaultsOf = (keys) => Object.fromEntries(keys.map((key) => [key, defaultOf(key)]));
const changes = () => Object.fromEntries(Object.entries(state.values).filter(([key, value]) => !same(value, defaultOf(key))));
const forgetSource = () => defaultsOf(SOURCE_DETAILS.map((name) => `data.${name}`));

function formBody() {
  const used = [state.values["data.source"], state.values["data.eval_source"]];
  const files = Object.entries(state.files).filter(([name]) => used.includes(name));
  return { values: changes(), files: Object.fromEntries(files) };
}

function edited(key, value) {
  if (!declared || key in writes || same(state.values[key], value)) return;
  // A sample's columns mean nothing for other data.
  const leavesSample = key === "data.source" && isPresetValue(key) && state.values[key] !== defaultOf(key);
  state.values[key] = value;
  if (leavesSample) change(forgetSource());
  formChanged(SEARCHED.includes(key) ? 350 : 30);
}

function change(values, fromYaml = false) {
  for (const [key, value] of Object.entries(values)) {
    if (key in declared.options && !same(state.values[key], value)) state.values[key] = writes[key] = value;
  }
  if (Object.keys(writes).length) window.writeWidgets();
  formChanged(0, fromYaml);
}

const replaceForm = (values, fromYaml) => change({ ...defaultsOf(Object.keys(declared.options)), ...values }, fromYaml);

// Replaces all that the user had, so it can be undone.
function openForm(values, files, goal, message) {
  const { values: before, ...rest } = structuredClone(state);
  const undo = () => {
    Object.assign(state, rest);
    replaceForm(before);
    toast("The form is back as it was.");
  };
  const hadWork = Object.keys(changes()).length > 0;
  Object.assign(state, { files, goal });
  replaceForm(values);
  toast(message, ...(hadWork ? [make("button", { onclick: undo }, "Undo")] : []));
}

// Gradio calls this for the widgets' new values, in the order of the options.
function takeWrites() {
  const taken = writes;
  writes = {};
  return Object.keys(declared.options).map((key) => (key in taken ? taken[key] : { __type__: "update" }));
}

function formChanged(delay, fromYaml = false) {
  if (!fromYaml) yamlEdit = null;
  arrange();
  refreshSoon(delay);
}

const isPresetValue = (key) =>
  Object.values(declared.presets).some((preset) => same(preset[key] ?? defaultOf(key), state.values[key]));

// A goal replaces what another goal set, and leaves alone what the user chose.
function chooseGoal(name) {
  const keys = Object.values(declared.presets).flatMap(Object.keys);
  const ownData = !isPresetValue("data.source");
  const free = keys.filter((key) => (key.startsWith("data.") ? !ownData : isPresetValue(key)));
  state.goal = name;
  change(Object.fromEntries(free.map((key) => [key, declared.presets[name][key] ?? defaultOf(key)])));
}

function isShown(key) {
  const { expert, applies } = declared.options[key];
  const changed = !same(state.values[key], defaultOf(key));
  if (revealed.has(key) || latest.errors.includes(key)) return true;
  const forCheckpoints = key === "output.hub_model_id" && state.values["output.storage"] === "hub";
  if (applies && !applies[1].includes(state.values[applies[0]]) && !forCheckpoints) return false;
  if (document.activeElement?.closest(`#${fieldId(key)}`)) return true;
  const { kind, recognised, configs, splits } = latest.source;
  const all = state.view === "expert";
  if (key.endsWith("_column")) return all || changed || (kind && (kind !== "hub" || !recognised));
  if (key === "data.config") return changed || (kind === "hub" && (all || configs.length > 1));
  if (key === "data.split") return changed || (kind === "hub" && (all || splits.length > 1));
  return all || !expert;
}

// By a style sheet, which holds whenever Gradio draws a widget again.
function arrange() {
  const keys = Object.keys(declared.options);
  const hidden = keys.filter((key) => !isShown(key));
  const groups = declared.sections.filter((group) => keys.every((key) => declared.options[key].group !== group || hidden.includes(key)));
  const gone = [...hidden.map(fieldId), ...groups.map((group) => `group-${group}`)];
  if (hidden.includes("data.eval_source")) gone.push("upload-evaluation");
  for (const pair of document.querySelectorAll("#basics .pair")) {
    pair.hidden = [...pair.querySelectorAll(".option")].every(({ id }) => gone.includes(id));
  }
  const wrong = latest.errors.filter((key) => key in declared.options);
  const rules = [
    ...gone.map((id) => `#${id} { display: none !important; }`),
    ...wrong.map((key) => `#${fieldId(key)} { --field-line: var(--bad); }`),
  ].join("\n");
  if (visibility.textContent !== rules) visibility.textContent = rules;
  for (const name of ["goal", "view"]) {
    for (const radio of document.getElementsByName(name)) radio.checked = radio.value === state[name];
  }
  listExpertChanges();
  remember("lora-notebook-form", { ...state, ...formBody() });
}

function listExpertChanges() {
  const changed = Object.entries(changes()).filter(([key]) => declared.options[key].expert && state.view !== "expert");
  const panel = byId("expert-changes");
  if (same(panel.listed, changed)) return;
  panel.listed = changed;
  const chips = changed.map(([key, value]) => {
    const { label } = declared.options[key];
    const text = { true: "on", false: "off" }[value] ?? String(value).slice(0, 40);
    const undo = make("button", { ariaLabel: `Reset ${label}`, onclick: () => change(defaultsOf([key])) }, "×");
    return make("span", { className: "chip" }, make("button", { onclick: () => reveal(key) }, `${label}: ${text}`), undo);
  });
  panel.replaceChildren(...(chips.length ? [make("p", { className: "quiet" }, "Expert values that differ from the default"), ...chips] : []));
}

async function reveal(key) {
  revealed.add(key);
  arrange();
  byId(`group-${declared.options[key].group}`)?.querySelector(":scope > button:not(.open)")?.click();
  const find = () => byId(fieldId(key))?.querySelector("input:checked, textarea") ?? byId(fieldId(key))?.querySelector("input");
  await until(() => find()?.offsetParent);
  find().focus({ preventScroll: true });
  find().scrollIntoView({ block: "center" });
}

async function until(isReady) {
  while (!isReady()) await new Promise((resolve) => setTimeout(resolve, 20));
}
