// Starts the page, and says what each button does.

const actions = {
  fix: (data) => report({ kind: "fix", values: JSON.parse(data.changes) }),
  reveal: (data) => reveal(data.key),
  step: (data) => showRow(data.by > 0 ? latest.row.after : latest.row.before),
  upload: (data) => chooseFile(data.key),
  remove: (data) => report({ kind: "reset", keys: [data.key] }),
  addDocuments: () => chooseFile("data.source", true),
  removeDocument: (data) => report({ kind: "without", name: data.name }),
  skip: () => byId("download").focus(),
  open: () => chooseFile(null),
  download: (data) => download(data.what),
  saveRecipe,
  share,
  askToPublish,
  askForConsent,
  reset() {
    revealed = new Set();
    replaceState({ state: {}, events: [] }, "The form is back at its defaults.");
  },
};

function openLink(address) {
  const [, text] = new URL(address).hash.match(/^#recipe=(.*)/s) ?? [];
  if (text !== undefined) report({ kind: "link", text });
}

function heardInput({ target }) {
  if (keyOf(target)) edited(target);
  if (target.name === "view") {
    view = target.value;
    revealed = new Set();
    arrange();
    keepForm();
  }
  if (target.id === "row-number") showRow(parseInt(target.value));
  if (target.id.startsWith("trial-")) tryRewardsSoon();
  if (target.id === "yaml") editYaml();
}

function listen() {
  document.addEventListener("click", ({ target, detail }) => {
    const data = target.closest("[data-action]")?.dataset;
    // The second click of a double click would save a second file, or hit the button that took this one's place.
    if (detail > 1 && target.closest("button") && data?.action !== "step") return;
    if (data) actions[data.action](data);
    if (target.closest("#download")) download();
    // Also the goal that is chosen already, which sends no input event. Arrow keys click too.
    if (target.name === "goal") report({ kind: "set", values: { goal: target.value } });
  });
  document.addEventListener("input", heardInput, { capture: true });
  document.addEventListener("focusout", ({ target }) => target.id === "yaml" && paintYaml());
  document.addEventListener("keydown", (event) => {
    const inText = event.target.matches("textarea, input:not([type=radio], [type=checkbox])");
    if (event.key === "z" && (event.ctrlKey || event.metaKey) && !inText && !byId("dialog").open) byId("undo")?.click();
  });
  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => carriesFiles(event) && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
    bringIn([...event.dataTransfer.files], fileKeyAt(event.target), entries);
  });
  byId("verdict").onclick = () => byId("summary").scrollIntoView({ block: "start" }); // On a phone it is far down.
  // The answer to an earlier link may have cleared the address by the time that this event comes.
  window.addEventListener("hashchange", ({ newURL }) => openLink(newURL));
}

async function start(declarations) {
  const fields = Object.keys(declarations.defaults).map(fieldId);
  const boxes = declarations.files.map((key) => `upload-${fieldId(key)}`);
  const slots = ["toast", "verdict", "row-picker", "differences", "reading", "consent", "trial"];
  await until(() => window.writeWidgets && [...slots, ...boxes, ...fields].every(byId));
  for (const button of document.querySelectorAll(".fold > button.open")) button.click();
  declared = declarations;
  Object.assign(form, declared.defaults);
  current.views = declared.views;
  Object.assign(offered, declared.suggestions);
  LOOKED_UP.push(...declared.files);
  document.head.append(visibility);
  byId("verdict").role = "status";
  listen();
  startSuggestions();
  restoreForm();
  openLink(location.href);
  await sync().catch(() => {});
  arrange();
  document.documentElement.classList.add("started");
  if (!byId("dialog").open) askForConsent();
}

function refreshLateTab() {
  if (!declared) return;
  paintYaml();
  refreshSoon(0);
}

window.loraPage = { start, takeWrites, refresh: refreshLateTab };
