// What goes out: downloads, links, and the copy on the Hub.

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Waits until the state holds all that the user has done.
async function catchUp() {
  await uploading;
  takeYaml();
  await sync();
  if (yamlRefusal) throw yamlRefusal;
}

// Built at the click from the form as it then is, so no older file can be handed out.
async function download(route = "main") {
  try {
    await catchUp();
    if (askForConsent()) return;
    const response = await post(route, { state });
    save(await response.blob(), decodeURIComponent(response.headers.get("X-File-Name")));
  } catch (error) {
    toast(error.answer ? `Nothing was downloaded. ${error.message}` : error.message);
    return refreshSoon(0);
  }
  if (route === "data") return closeToast();
  showSteps(route);
  if (latest.secondFile && (route === "main" ? latest.main : route) !== "bundle") {
    toast("Your rows are too large to travel inside it.", button("Download the rows", () => download("data")));
  }
}

async function saveRecipe() {
  await catchUp().catch(() => {});
  save(new Blob([yamlRefusal ? byId("yaml").value : current.yaml]), "recipe.yaml");
}

// After the #, so that it reaches no server's log.
async function share() {
  try {
    await catchUp();
  } catch (error) {
    return toast(error.message);
  }
  const link = `${location.origin}${location.pathname}#recipe=${current.link}`;
  const copied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  const box = make("input", { value: link, readOnly: true, ariaLabel: "Link", onfocus: () => box.select() });
  const note = "It holds the settings, your prompts among them, and of an uploaded file only the name and a checksum.";
  showDialog(copied ? "Link copied" : "Copy this link", make("p", {}, note), box);
}

async function showPublished({ links, secondFile }) {
  const lines = Object.entries(links).map(([text, href]) => make("p", {}, make("a", { href, target: "_blank", rel: "noopener" }, text)));
  if (secondFile) {
    const note = `Your rows were not published. Keep the download ${secondFile}, and choose it when the notebook asks.`;
    lines.unshift(make("p", {}, note), make("p", {}, button("Download it again", () => download("data"))));
  }
  showDialog("Saved to your account", ...lines);
  if (secondFile) await download("data");
}

function askToPublish() {
  if (askForConsent()) return;
  const rows = Object.keys(state.files).length ? " Your files and their names stay out of it: you get the rows as a download, which it asks for." : "";
  const warning = `This makes a new public repository in your account. Anyone can read the notebook, with the settings and prompts that you typed.${rows}`;
  const name = make("input", { value: "my-finetune-notebook" });
  const outcome = make("p", { role: "alert" });
  const confirm = make("button", { className: "fix" }, "Make it public");
  confirm.onclick = async () => {
    confirm.disabled = true;
    try {
      await catchUp();
      await showPublished(await ask("publish", { state, text: name.value }));
    } catch (error) {
      outcome.textContent = error.message;
    }
    confirm.disabled = false;
  };
  showDialog("Save to your Hub account", make("p", {}, warning), make("label", {}, "Repository name", name), outcome, confirm);
}
