// The form's state. Widgets tell it what the user typed; it writes to them only when the user asks for that.

const SOURCE_DETAILS = ["config", "split", "format", "prompt_column", "response_column", "prompt_template", "sheet", "encoding", "delimiter"];
const SOURCE_KEYS = ["source", ...SOURCE_DETAILS].map((name) => `data.${name}`);
// `aside` and `carried` belong to methods.js, and `pending` to consent.js.
const state = { values: {}, files: {}, goal: "chat", view: "beginner", aside: {}, carried: {}, pending: {} };
const reported = {}; // What each widget last said that it holds.
let declared; // What declarations.py says of the options, presets and limits.
let writes = {};

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const fieldId = (key) => key.replace(".", "-");
const pick = (object, isWanted) => Object.fromEntries(Object.entries(object).filter(([key, value]) => isWanted(key, value)));
const defaultOf = (key, method = state.values.method) => declared.options[key].byMethod[method] ?? declared.options[key].default;
const defaultsOf = (keys, method) => Object.fromEntries(keys.map((key) => [key, defaultOf(key, method)]));
const isDefault = (key) => same(state.values[key], defaultOf(key));
const changes = () => pick(state.values, (key) => !isDefault(key));
const forgetSource = () => defaultsOf(SOURCE_KEYS.slice(1));
const filesOf = (...forms) => pick(state.files, (name) => forms.some((values) => DATA_KEYS.some((key) => values[key] === name)));
const formBody = () => ({ values: changes(), files: filesOf(state.values) });

function edited(key, value) {
  reported[key] = value;
  if (!declared || key in writes || same(state.values[key], value)) return;
  if (key === "method") return change({ method: value });
  // A sample's columns mean nothing for other data.
  const leavesSample = key === "data.source" && isPresetValue(key) && !isDefault(key);
  state.values[key] = value;
  delete state.pending[key];
  if (leavesSample) change(forgetSource());
  formChanged(LOOKED_UP.includes(key) ? 350 : 30);
}

function change(values) {
  if (values.method && values.method !== state.values.method) switchMethod(values.method);
  write(values);
}

function write(values, fromYaml = false) {
  for (const [key, value] of Object.entries(values)) {
    if (key in declared.options && !same(state.values[key], value)) state.values[key] = writes[key] = value;
  }
  if (Object.keys(writes).length) window.writeWidgets();
  formChanged(0, fromYaml);
}

// `values` holds what differs from the defaults of its own method.
function replaceForm(values, fromYaml) {
  write({ ...defaultsOf(Object.keys(declared.options), values.method ?? declared.options.method.default), ...values }, fromYaml);
}

// Replaces all that the user had, so it can be undone.
function openForm(values, files, goal, message) {
  const { values: before, ...rest } = structuredClone(state);
  const undo = () => {
    Object.assign(state, rest);
    replaceForm(before);
    toast("The form is back as it was.");
  };
  const hadWork = Object.keys({ ...changes(), ...state.pending }).length > 0;
  const pending = pick(values, needsConsent);
  Object.assign(state, { files, goal, pending, aside: {}, carried: {} });
  replaceForm(pick(values, (key) => !(key in pending)));
  const tell = () => toast(message, ...(hadWork ? [make("button", { onclick: undo }, "Undo")] : []));
  if (askForConsent()) byId("dialog").addEventListener("close", tell, { once: true });
  else tell();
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
  tryRewardsSoon();
}

function keepForm() {
  const forms = [state.values, ...Object.values(state.aside).map(({ values }) => values)];
  remember("lora-notebook-form", { ...state, values: changes(), files: filesOf(...forms) });
}
