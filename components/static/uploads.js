// Files that the user brings. The server tells data from a recipe or a notebook, whichever way it came.

let uploading = Promise.resolve();
let uploadsCancelled = new AbortController();

const uploadBox = (key) => byId(`upload-${fieldId(key ?? "data.source")}`);

function chooseFile(key) {
  make("input", { type: "file", multiple: Boolean(key), onchange: ({ target }) => target.files[0] && bringIn([...target.files], key) }).click();
}

// The option whose box or upload button is under the pointer, if any.
function fileKeyAt(element) {
  const key = element.closest?.(".file")?.querySelector(".upload").dataset.key ?? keyOf(element);
  return key in declared.files ? key : null;
}

// Several files are sent together, and the server zips them.
function bringIn(files, key = null) {
  const { signal } = uploadsCancelled;
  const size = files.reduce((sum, file) => sum + file.size, 0);
  const several = new FormData();
  for (const file of files) several.append("files", file);
  const file = files.length > 1 ? { name: `${files.length} files.zip`, size, several } : files[0];
  uploading = uploading.then(() => upload(file, key, signal)).catch((error) => signal.aborted || toast(error.message));
}

function cancelUploads() {
  uploadsCancelled.abort();
  uploadsCancelled = new AbortController();
}

async function upload(file, key, signal) {
  if (file.size > declared.maxUploadBytes) {
    throw new Error(`${file.name} is over ${declared.maxUploadBytes / 1e6} MB, the limit. Use a part of it.`);
  }
  // The recipe names its files, so train/data.csv and test/data.csv need two names.
  const own = key ?? "data.source";
  const taken = Object.entries(state.files ?? {}).some(([other, { name, token }]) => other !== own && token && name === file.name);
  const bar = uploadBox(key).querySelector("progress");
  Object.assign(bar, { hidden: false, value: 0, ariaLabel: `Uploading ${file.name}` });
  showUploads();
  try {
    const name = taken ? `${declared.files[own]}-${file.name}` : file.name;
    report({ kind: "file", key, ...(await sendFile(file.several ?? file, name, signal, (share) => (bar.value = share))) });
  } finally {
    bar.hidden = true;
    showUploads();
  }
  await sync();
}

function showUploads() {
  for (const key of Object.keys(declared.files)) {
    const [line, bar, remove] = uploadBox(key).querySelectorAll("p, progress, .remove");
    const kept = `Only you can use this upload. It is deleted ${declared.keepMinutes} minutes after its last use.`;
    const text = bar.hidden ? (state.files?.[key]?.token ? kept : "") : `${bar.ariaLabel}…`;
    if (line.textContent !== text) line.textContent = text;
    Object.assign(remove, { hidden: !state.values?.[key], ariaLabel: `Remove ${form[key]}` });
  }
}
