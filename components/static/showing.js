// Which options are in view: those that have an effect, and that the view is for.

const visibility = make("style");
const COUNTS = ["hardware.gpu", "hardware.num_gpus", "hardware.num_nodes"];
let revealed = new Set(); // Fields that are shown whatever the view, because the user went to them.

const inWords = (value) => (["true", "false"].includes(String(value)) ? (String(value) === "true" ? "on" : "off") : String(value));

// As Recipe.applies.
function applies(key) {
  const held = (other) => [form[other]].flat().map((value) => value?.trim?.().toLowerCase() ?? value);
  return declared.options[key].conditions.every(([other, wanted]) => applies(other) && held(other).some((value) => wanted.includes(value)));
}

// With two rules that no option's conditions can state.
function hasEffect(key) {
  if (key === "output.hub_model_id" && form["output.storage"] === "hub") return true;
  if (!key.startsWith("hardware.") || COUNTS.includes(key)) return applies(key);
  const [gpu, gpus, nodes] = COUNTS.map((count) => form[count].replaceAll(" ", "").toLowerCase());
  return applies(key) && (Number(gpus) || (gpu === "2xt4" ? 2 : 1)) * (Number(nodes) || 1) > 1;
}

function isShown(key) {
  if (revealed.has(key) || latest.errors.includes(key)) return true;
  if (!hasEffect(key)) return false;
  if (document.activeElement?.closest(".option")?.id === fieldId(key)) return true;
  const { kind, recognised, configs, splits } = latest.source;
  const [all, changed] = [view === "expert", !isDefault(key)];
  if (key.endsWith("_column")) return all || changed || (kind && (kind !== "hub" || !recognised));
  if (key === "data.config") return changed || (kind === "hub" && (all || configs.length > 1));
  if (key === "data.split") return changed || (kind === "hub" && (all || splits.length > 1));
  return all || !declared.options[key].expert;
}

// By a style sheet, which holds whenever Gradio draws a widget again.
function arrange() {
  const keys = Object.keys(declared.options);
  const hidden = keys.filter((key) => !isShown(key));
  const groups = new Set(keys.map((key) => declared.options[key].group));
  for (const key of keys) if (!hidden.includes(key)) groups.delete(declared.options[key].group);
  const gone = [...hidden.map(fieldId), ...[...groups].map((group) => `group-${group}`)];
  gone.push(...hidden.filter((key) => key in declared.files).map((key) => `upload-${fieldId(key)}`));
  if (!applies("rewards.exact_match_weight") && !applies("rewards.final_number_weight")) gone.push("trial-right-label");
  for (const pair of document.querySelectorAll("#form .pair")) {
    pair.hidden = [...pair.querySelectorAll(".option")].every(({ id }) => gone.includes(id));
  }
  const rules = gone.map((id) => `#${id} { display: none !important; }`).join("\n");
  if (visibility.textContent !== rules) visibility.textContent = rules;
  const goal = events.findLast((event) => event.values?.goal)?.values.goal ?? current.goal;
  for (const [name, chosen] of Object.entries({ goal, view })) {
    for (const radio of document.getElementsByName(name)) radio.checked = radio.value === chosen;
  }
  listExpertChanges();
  showPending();
  showUploads();
}

function listExpertChanges() {
  const changed = Object.entries(changes()).filter(([key]) => declared.options[key].expert && hasEffect(key) && view !== "expert");
  const panel = byId("expert-changes");
  if (same(panel.listed, changed)) return;
  panel.listed = changed;
  const chips = changed.map(([key, value]) => {
    const { label } = declared.options[key];
    const text = inWords(value).slice(0, 40);
    const undo = make("button", { ariaLabel: `Reset ${label}`, onclick: () => report({ kind: "reset", keys: [key] }) }, "×");
    return make("span", { className: "chip" }, make("button", { onclick: () => reveal(key) }, `${label}: ${text}`), undo);
  });
  panel.replaceChildren(...(chips.length ? [make("p", { className: "quiet" }, "Expert values that differ from the default"), ...chips] : []));
}

function unfold(key) {
  byId(`group-${declared.options[key].group}`)?.querySelector(":scope > button:not(.open)")?.click();
}

async function reveal(key) {
  revealed.add(key);
  arrange();
  unfold(key);
  const find = () => byId(fieldId(key))?.querySelector("input:checked, textarea") ?? byId(fieldId(key))?.querySelector("input");
  await until(() => find()?.offsetParent);
  find().focus({ preventScroll: true });
  find().scrollIntoView({ block: "center" });
}

async function until(isReady) {
  while (!isReady()) await new Promise((resolve) => setTimeout(resolve, 20));
}
