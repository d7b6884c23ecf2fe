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

// `entries` are those of a drop, which may be folders.
function bringIn(files, key = null, entries = []) {
  const { signal } = uploadsCancelled;
  uploading = uploading
    .then(async () => upload(await asOneFile(files, entries), key, signal))
    .catch((error) => signal.aborted || toast(error.message));
}

// Several files are sent together, and the server zips them.
async function asOneFile(files, entries) {
  const hasFolder = entries.some((entry) => entry?.isDirectory);
  if (!hasFolder && files.length === 1) return files[0];
  const found = hasFolder ? (await Promise.all(entries.map(filesUnder))).flat() : files.map((file) => [file, file.name]);
  const several = new FormData();
  for (const [file, path] of found) several.append("files", file, path);
  const name = files.length > 1 ? `${found.length} files.zip` : `${files[0].name}.zip`;
  return { name, several, size: found.reduce((sum, [file]) => sum + file.size, 0) };
}

// Each with its path. Hidden ones, such as .git, are never read, so they are not sent.
async function filesUnder(entry) {
  if (!entry || entry.name.startsWith(".")) return [];
  if (entry.isFile) return [[await new Promise(entry.file.bind(entry)), entry.fullPath]];
  const reader = entry.createReader();
  const inside = [];
  for (;;) {
    const batch = await new Promise(reader.readEntries.bind(reader)); // Chrome gives 100 at a time.
    if (!batch.length) return (await Promise.all(inside.map(filesUnder))).flat();
    inside.push(...batch);
  }
}

function cancelUploads() {
  uploadsCancelled.abort();
  uploadsCancelled = new AbortController();
}

async function upload(file, key, signal) {
  if (file.size > declared.maxUploadBytes) {
    throw new Error(`${file.name} is over ${declared.maxUploadBytes / 1e6} MB, the limit of an upload. ${declared.throughDrive}`);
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
