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
  if (latest.source.secondFile && (route === "main" ? latest.main : route) !== "bundle") {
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

function askToPublish() {
  if (askForConsent()) return;
  const rows = Object.keys(state.files).length || latest.source.carried ? ", and any rows that travel inside it" : "";
  const warning = `This makes a new public repository in your account. Anyone can read the notebook: its settings, your prompts${rows}.`;
  const name = make("input", { value: "my-finetune-notebook" });
  const outcome = make("p", { role: "alert" });
  const confirm = make("button", { className: "fix" }, "Make it public");
  confirm.onclick = async () => {
    confirm.disabled = true;
    try {
      await catchUp();
      const links = Object.entries(await ask("publish", { state, text: name.value }));
      showDialog("Saved to your account", ...links.map(([text, href]) => make("p", {}, make("a", { href, target: "_blank", rel: "noopener" }, text))));
    } catch (error) {
      outcome.textContent = error.message;
    }
    confirm.disabled = false;
  };
  showDialog("Save to your Hub account", make("p", {}, warning), make("label", {}, "Repository name", name), outcome, confirm);
}
