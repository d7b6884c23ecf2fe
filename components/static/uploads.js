// Files that the user brings. The server tells data from a recipe or a notebook, whichever way it came.

let uploading = Promise.resolve();
let uploadsCancelled = new AbortController();

const uploadBox = (key) => byId(`upload-${fieldId(key ?? "data.source")}`);

// With `adds`, the files join the documents that are there.
function chooseFile(key, adds = false) {
  make("input", { type: "file", multiple: true, onchange: ({ target }) => target.files[0] && bringIn([...target.files], key, [], adds) }).click();
}

// The option whose box or upload button is under the pointer, if any.
function fileKeyAt(element) {
  const key = element.closest?.(".file")?.querySelector(".upload").dataset.key ?? keyOf(element);
  return declared.files.includes(key) ? key : null;
}

// `entries` are those of a drop, which may be folders.
function bringIn(files, key = null, entries = [], adds = false) {
  const { signal } = uploadsCancelled;
  uploading = uploading
    .then(async () => upload(await asOneFile(files, entries), key, adds, signal))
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

async function upload(file, key, adds, signal) {
  if (file.size > declared.maxUploadBytes) {
    throw new Error(`${file.name} is over ${declared.maxUploadBytes / 1e6} MB, the limit of an upload. ${declared.throughDrive}`);
  }
  const bar = uploadBox(key).querySelector("progress");
  Object.assign(bar, { hidden: false, value: 0, ariaLabel: `Uploading ${file.name}` });
  showUploads();
  try {
    const stored = await sendFile(file.several ?? file, file.name, signal, (share) => (bar.value = share));
    report({ kind: "file", key, adds, several: Boolean(file.several), ...stored });
  } finally {
    bar.hidden = true;
    showUploads();
  }
  await sync();
}

function showUploads() {
  for (const key of declared.files) {
    const [line, bar, remove] = uploadBox(key).querySelectorAll("p, progress, .remove");
    const kept = `Only you can use this upload. It is deleted ${declared.keepMinutes} minutes after its last use.`;
    const text = bar.hidden ? (state.files?.[key]?.token ? kept : "") : `${bar.ariaLabel}…`;
    if (line.textContent !== text) line.textContent = text;
    Object.assign(remove, { hidden: !state.values?.[key], ariaLabel: `Remove ${form[key]}` });
  }
}
