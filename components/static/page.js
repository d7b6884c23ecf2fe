// Starts the page, and says what each button does.

const actions = {
  fix: (data) => applyFix(JSON.parse(data.changes)),
  reveal: (data) => reveal(data.key),
  step: (data) => showRow(data.by > 0 ? latest.row.after : latest.row.before),
  upload: (data) => chooseFile((file) => bringIn(() => upload(file, data.key))),
  open: () => chooseFile((file) => bringIn(() => reopen(file))),
  download: (data) => download(data.what),
  saveRecipe: () => save(new Blob([byId("yaml").value]), "recipe.yaml"),
  share,
  askToPublish,
  reset() {
    revealed = new Set();
    byId("upload-status").firstChild.textContent = "";
    openForm({}, {}, "chat", "The form is back at its defaults.");
  },
};

function listen() {
  document.addEventListener("click", ({ target }) => {
    const data = target.closest("[data-action]")?.dataset;
    if (data) actions[data.action](data);
  });
  document.addEventListener("input", ({ target }) => {
    if (target.name === "goal") chooseGoal(target.value);
    if (target.name === "view") {
      state.view = target.value;
      revealed = new Set();
      arrange();
    }
    if (target.id === "row-number") showRow(parseInt(target.value));
    if (target.id.startsWith("trial-")) tryRewardsSoon();
    if (target.id === "yaml") {
      yamlEdit = { text: target.value };
      refreshSoon(250);
    }
  });
  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => carriesFiles(event) && event.preventDefault());
  document.addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    const key = event.target.closest?.(".upload")?.dataset.key ?? "data.source";
    bringIn(async () => ((await isRecipe(file)) ? reopen(file) : upload(file, key)));
  });
  byId("verdict").onclick = () => byId("summary").scrollIntoView({ block: "nearest" }); // On a phone it is far down.
  window.addEventListener("hashchange", openLink);
}

async function start(declarations) {
  await until(() => window.writeWidgets && ["toast", "verdict", "row-picker", "upload-status", "expert-changes", "consent", "trial"].every(byId));
  await until(() => Object.keys(declarations.options).map(fieldId).every(byId));
  for (const button of document.querySelectorAll(".fold > button.open")) button.click();
  declared = declarations;
  state.values = defaultsOf(Object.keys(declared.options), declared.options.method.default);
  Object.assign(reported, state.values);
  Object.assign(offered, declared.suggestions);
  document.head.append(visibility);
  byId("verdict").role = "status";
  const { values = {}, ...rest } = recall("lora-notebook-form") ?? {};
  Object.assign(state, rest);
  replaceForm(values);
  listen();
  startSuggestions();
  // A Space's frame must scroll by itself, for the results to stay in view.
  window.parent.postMessage({ type: "SET_SCROLLING", enabled: true }, "*");
  await openLink();
  document.documentElement.classList.add("started");
  if (!byId("dialog").open) askForConsent();
}

window.loraPage = {
  start,
  edited,
  takeWrites,
  refresh: () => declared && refreshSoon(0),
  download(values) {
    // Edits that Gradio has yet to report. The method comes last, since it changes other values.
    const fresh = Object.keys(declared.options).map((key, at) => [key, values[at]]).filter(([key, value]) => !same(reported[key], value));
    for (const [key, value] of fresh.sort(([a], [b]) => (a === "method") - (b === "method"))) edited(key, value);
    download();
  },
};
