// What goes in and out: uploads, earlier recipes, downloads, links, and the copy on the Hub.

let uploading = Promise.resolve();

function chooseFile(then) {
  make("input", { type: "file", onchange: ({ target }) => target.files[0] && then(target.files[0]) }).click();
}

async function sendShowingProgress(route, file) {
  const [line, bar] = byId("upload-status").children;
  if (file.size > declared.mostUploadBytes) {
    throw new Error(`${file.name} is over ${declared.mostUploadBytes / 1e6} MB, the limit. Use a part of it.`);
  }
  line.textContent = `Uploading ${file.name}…`;
  Object.assign(bar, { hidden: false, value: 0 });
  try {
    const answer = await sendFile(route, file, (share) => (bar.value = share));
    const kept = route === "upload" || answer.files.length;
    line.textContent = kept ? `Only you can use this upload. It is deleted ${declared.keepMinutes} minutes after its last use.` : "";
    return answer;
  } catch (error) {
    line.textContent = "";
    throw error;
  } finally {
    bar.hidden = true;
  }
}

async function upload(file, key) {
  // The form knows a file by its name, so train/data.csv and test/data.csv need two.
  const [other, prefix] = key === "data.source" ? ["data.eval_source", "training-"] : ["data.source", "evaluation-"];
  const named = state.values[other] === file.name ? new File([file], prefix + file.name) : file;
  const { name, token } = await sendShowingProgress("upload", named);
  state.files[name] = token;
  // The same file again, as a link or an old tab asks for, keeps its columns.
  const again = state.values[key].split(/[/\\]/).pop() === name;
  change({ ...(key === "data.source" && !again ? forgetSource() : {}), [key]: name, "data.read_in_notebook": false });
}

async function reopen(file) {
  const { values, files, token, notices } = await sendShowingProgress("reopen", file);
  const message = [`Opened ${file.name}${files.length ? ", with its data" : ""}.`, ...notices].join("\n");
  openForm(values, { ...state.files, ...Object.fromEntries(files.map((name) => [name, token])) }, null, message);
}

async function isRecipe(file) {
  if (!/\.json$/i.test(file.name) || file.size > 1e6) return /\.(ipynb|ya?ml|py)$/i.test(file.name);
  try {
    const content = JSON.parse(await file.text());
    return "nbformat" in content || (!Array.isArray(content.data) && Object.keys(content).every((key) => ["version", "method", "extra", ...declared.sections].includes(key)));
  } catch {
    return false;
  }
}

function bringIn(work) {
  uploading = uploading.then(work).catch((error) => toast(error.message));
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Built at the click from the form as it then is, so no older file can be handed out.
async function download(route = "main") {
  try {
    await uploading;
    await takeYaml();
    if (askForConsent()) return;
    const response = await post(route, formBody());
    save(await response.blob(), decodeURIComponent(response.headers.get("X-File-Name")));
  } catch (error) {
    toast(error.answer ? `Nothing was downloaded. ${error.message}` : error.message);
    refreshSoon(0);
  }
}

// After the #, so that it reaches no server's log.
async function share() {
  const link = `${location.origin}${location.pathname}#recipe=${encodeURIComponent(JSON.stringify(changes()))}`;
  const copied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  const box = make("input", { value: link, readOnly: true, ariaLabel: "Link", onfocus: () => box.select() });
  const note = "It holds the settings, your prompts among them, and of an uploaded file only the name.";
  showDialog(copied ? "Link copied" : "Copy this link", make("p", {}, note), box);
}

async function openLink() {
  const [, encoded] = location.hash.match(/^#recipe=(.*)/s) ?? [];
  if (encoded === undefined) return;
  history.replaceState(null, "", location.pathname + location.search); // A reload keeps later edits.
  try {
    const { values } = await ask("read", { text: decodeURIComponent(encoded) });
    openForm(values, {}, null, "Opened the link's recipe.");
  } catch (error) {
    toast(`This link could not be opened. ${error.answer ? error.message : "It may be cut short."}`);
  }
}

function askToPublish() {
  if (askForConsent()) return;
  const rows = Object.keys(formBody().files).length || latest.source.carried ? ", and any rows that travel inside it" : "";
  const warning = `This makes a new public repository in your account. Anyone can read the notebook: its settings, your prompts${rows}.`;
  const name = make("input", { value: "my-finetune-notebook" });
  const outcome = make("p", { role: "alert" });
  const confirm = make("button", { className: "fix" }, "Make it public");
  confirm.onclick = async () => {
    confirm.disabled = true;
    try {
      await takeYaml();
      const links = Object.entries(await ask("publish", { ...formBody(), text: name.value }));
      showDialog("Saved to your account", ...links.map(([text, href]) => make("p", {}, make("a", { href, target: "_blank", rel: "noopener" }, text))));
    } catch (error) {
      outcome.textContent = error.message;
    }
    confirm.disabled = false;
  };
  showDialog("Save to your Hub account", make("p", {}, warning), make("label", {}, "Repository name", name), outcome, confirm);
}
