// Asks for the results of the form, and paints them. An answer to an older form is never shown as current.

const latest = { errors: [], source: {}, row: null };
let version = 0;
let refreshTimer;
let inFlight = null;
let wantedRow = null;
let rowsOf;
let yamlEdit = null; // While the YAML holds an edit that the form has not taken.
let yamlTaken = ""; // The last text that agreed with the form.
let yamlOutdated = null; // A text to replace even though the user is in it.

function refreshSoon(delay) {
  version += 1;
  byId("results").ariaBusy = true;
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, delay);
}

async function refresh() {
  // One at a time, so that typing floods no server. But a slow model or file must not hold up its successor.
  const subject = [...LOOKED_UP.map((key) => state.values[key]), formBody().files];
  if (inFlight && same(inFlight.subject, subject)) return refreshSoon(20);
  inFlight?.abort();
  const request = (inFlight = Object.assign(new AbortController(), { subject }));
  const mine = version;
  if (rowsOf !== state.values["data.source"]) [rowsOf, wantedRow] = [state.values["data.source"], null];
  const cells = byId("cells") && new Map([...byId("cells").children].map((cell) => [cell.fingerprint, cell]));
  const waiting = setInterval(() => showProgress(request), 700);
  let answer;
  try {
    await takeYaml();
    answer = await ask("preview", { ...formBody(), row: wantedRow, cells: cells && [...cells.keys()] }, request.signal);
  } catch (error) {
    answer = error.answer;
    if (!answer && mine === version) refreshTimer = setTimeout(refresh, 3000);
  } finally {
    if (inFlight === request) inFlight = null;
    clearInterval(waiting);
  }
  if (mine !== version) return;
  if (answer) paint(answer, cells);
  else showWaiting("No connection", "Your form is kept. Trying again…");
}

async function takeYaml() {
  const edit = yamlEdit;
  if (!edit || takeMethodLine(edit.text)) return;
  const { values, notices } = await ask("read", { text: edit.text });
  if (yamlEdit !== edit) return;
  yamlEdit = null;
  yamlTaken = edit.text;
  replaceForm(values, true);
  if (notices.length) toast(notices.join("\n"));
}

// The text spells out the old method's defaults. So an edit of that line alone is a switch, and the text follows.
function takeMethodLine(text) {
  const line = /^method: *(\w*) *$/m;
  const method = text.match(line)?.[1];
  const isSwitch = declared.methods.includes(method) && method !== state.values.method;
  if (!(isSwitch || method === "") || text.replace(line, "") !== yamlTaken.replace(line, "")) return false;
  if (isSwitch) {
    change({ method });
    yamlOutdated = text;
  }
  return true;
}

function paintYaml(text) {
  const editor = byId("yaml");
  if (document.activeElement === editor && editor.value !== yamlOutdated) return;
  const caret = editor.selectionStart;
  editor.value = yamlTaken = text;
  if (yamlOutdated) editor.setSelectionRange(caret, caret);
  yamlOutdated = null;
}

async function showProgress(request) {
  const { rows } = await ask("progress").catch(() => ({}));
  if (inFlight !== request) return;
  const fromFile = Object.keys(formBody().files).length;
  showWaiting("Working…", rows ? `${rows.toLocaleString("en")} rows read` : fromFile ? "Reading your file" : "Asking the Hub");
}

function showWaiting(title, detail) {
  byId("verdict").painted = null;
  byId("verdict").replaceChildren(make("strong", {}, title), make("span", {}, detail));
}

function paint(answer, cells) {
  for (const [id, html] of Object.entries(answer.panels)) {
    const panel = byId(id);
    if (!panel || panel.painted === html) continue;
    const wasOpen = panel.querySelector("details")?.open;
    panel.innerHTML = panel.painted = html; // The server has escaped every value in it.
    for (const box of panel.querySelectorAll(".tokens")) {
      box.scrollTop = box.querySelector(".trained")?.offsetTop - box.clientHeight + 80; // Past a long prompt.
    }
    if (wasOpen) panel.querySelector("details")?.setAttribute("open", "");
  }
  latest.errors = answer.errors;
  if (answer.source) paintSource(answer);
  if (answer.main) byId("download").textContent = `Download ${answer.main}`;
  if (answer.cells) paintCells(answer.cells, cells);
  if (answer.yaml && byId("yaml")) paintYaml(answer.yaml);
  byId("results").dataset.state = !answer.source ? "unread" : answer.errors.length ? "wrong" : "ready";
  // Not `disabled`: a click right after mending a field must still count.
  byId("download").ariaDisabled = answer.errors.length > 0;
  byId("results").ariaBusy = false;
  arrange();
}

function paintSource({ source, row }) {
  Object.assign(latest, { source, row });
  const pairs = (names) => names.map((name) => [name, ""]);
  offered["data.prompt_column"] = offered["data.response_column"] = pairs(source.columns);
  offered["data.config"] = pairs(source.configs);
  offered["data.split"] = pairs(source.splits);
  for (const box of document.querySelectorAll('.option[id$="_column"] input')) {
    box.placeholder = source.recognised ? "Not needed" : "Choose one";
  }
  byId("row-picker").hidden = !row;
  offerRightAnswer(row?.answer ?? "");
  if (row) byId("row-unit").textContent = row.unit;
  if (row && document.activeElement !== byId("row-number")) byId("row-number").value = row.number;
}

function paintCells(cells, known) {
  const made = cells.map(([fingerprint, html]) => known.get(fingerprint) ?? make("div", { fingerprint, innerHTML: html }));
  const panel = byId("cells");
  for (const cell of [...panel.children]) if (!made.includes(cell)) cell.remove();
  made.forEach((cell, at) => panel.children[at] === cell || panel.insertBefore(cell, panel.children[at] ?? null));
}

function showRow(number) {
  wantedRow = Number.isSafeInteger(number) ? number : null;
  refreshSoon(0);
}
