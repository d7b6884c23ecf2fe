// Asks for the results of the form, and paints them. An answer to an older form is never shown as current.

const latest = { errors: [], views: {}, row: null, steps: {}, main: "notebook" };
let version = 0;
let refreshTimer;
let inFlight = null;
let wantedRow = null;
let rowsOf;

function refreshSoon(delay) {
  version += 1;
  byId("results").ariaBusy = true;
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, delay);
}

async function refresh() {
  if (yamlEdited) return takeYaml(); // Which comes back here.
  const mine = version;
  const cells = byId("cells") && new Map([...byId("cells").children].map((cell) => [cell.fingerprint, cell]));
  let answer;
  try {
    await sync();
    if (mine !== version) return;
    if (yamlRefusal) throw yamlRefusal;
    // One at a time, so that typing floods no server. But a slow model or file must not hold up its successor.
    const subject = [...LOOKED_UP.map((key) => form[key]), state.files];
    if (inFlight && same(inFlight.subject, subject)) return refreshSoon(20);
    answer = await askForPreview(subject, cells);
  } catch (error) {
    answer = error.answer;
    if (!answer && mine === version) refreshTimer = setTimeout(refresh, 3000);
  }
  if (mine !== version) return;
  if (answer) paint(answer, cells);
  else showWaiting("No connection", "Your form is kept. Trying again…");
}

async function askForPreview(subject, cells) {
  inFlight?.abort();
  const request = (inFlight = Object.assign(new AbortController(), { subject }));
  if (rowsOf !== form["data.source"]) [rowsOf, wantedRow] = [form["data.source"], null];
  const waiting = setInterval(() => showProgress(request), 700);
  try {
    return await ask("preview", { state, row: wantedRow, cells: cells && [...cells.keys()] }, request.signal);
  } finally {
    if (inFlight === request) inFlight = null;
    clearInterval(waiting);
  }
}

async function showProgress(request) {
  const { rows } = await ask("progress").catch(() => ({}));
  if (inFlight !== request) return;
  const fromFile = Object.keys(state.files).length;
  showWaiting("Working…", rows ? `${rows.toLocaleString("en")} rows read` : fromFile ? "Reading your file" : "Asking the Hub");
}

function showWaiting(title, detail) {
  byId("verdict").painted = null;
  byId("verdict").replaceChildren(make("strong", {}, title), make("span", {}, detail));
}

function paintPanels(panels) {
  for (const [id, html] of Object.entries(panels)) {
    const panel = byId(id);
    if (!panel || panel.painted === html) continue;
    const [wasOpen, hadFocus] = [panel.querySelector(":scope > details")?.open, panel.contains(document.activeElement)];
    panel.innerHTML = panel.painted = html; // The server has escaped every value in it.
    for (const box of panel.querySelectorAll(".tokens")) {
      box.scrollTop = box.querySelector(".trained")?.offsetTop - box.clientHeight + 80; // Past a long prompt.
    }
    if (wasOpen) panel.querySelector(":scope > details")?.setAttribute("open", "");
    if (hadFocus) focusNextIn(panel);
  }
}

// The button that was pressed is gone. Without this, the next Tab would start at the top of the page.
function focusNextIn(panel) {
  const next = [...panel.querySelectorAll(".field, .fix, .chip button")].find((each) => each.checkVisibility());
  (next ?? byId("download")).focus({ preventScroll: true });
}

function paint(answer, cells) {
  paintPanels(answer.panels);
  latest.errors = answer.errors;
  if (answer.main) paintPlan(answer);
  if (answer.cells) paintCells(answer.cells, cells);
  showFieldErrors(answer === yamlRefusal?.answer ? {} : answer.fields);
  byId("results").dataset.state = !answer.main ? "unread" : answer.errors.length ? "wrong" : "ready";
  // Not `disabled`: a click right after mending a field must still count.
  byId("download").ariaDisabled = answer.errors.length > 0;
  byId("results").ariaBusy = false;
  arrange();
}

// For the file that was just downloaded. The next edit brings back those for the main download.
function showSteps(route) {
  const html = latest.steps[route === "main" ? latest.main : route];
  if (html) paintPanels({ steps: html });
}

function paintPlan({ row, steps, main, views, secondFile, suggestions, hints }) {
  Object.assign(latest, { row, steps, main, views, secondFile });
  Object.assign(offered, suggestions);
  byId("download").textContent = `Download ${main}`;
  for (const [key, hint] of Object.entries(hints)) byId(fieldId(key)).querySelector("input").placeholder = hint;
  byId("row-picker").hidden = !row;
  offerReference(row?.answer ?? "");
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
