// The form's state: the goal, the method, and what the user set. This script only reports what the user did.
// The server says what that makes of the state, and what the form then shows.

const STORAGE = "lora-notebook-form";
let state = {};
let events = []; // Those that the server has yet to answer, oldest first.
let sending = null; // The one on its way.
let syncing = null;
let view = "beginner";
let current = { goal: null, yaml: "", link: "", panels: {}, pending: [] }; // The server's last answer.

const nothing = () => ({ kind: "set", values: {} });
const isChoice = (event) => "goal" in event.values || "method" in event.values;
const isTyping = (event) => event?.kind === "set" && !isChoice(event);
const subjectOf = (event) => (event.kind === "yaml" ? "yaml" : isTyping(event) ? Object.keys(event.values).join() : null);

function report(event, delay = 0) {
  if (event.kind !== "yaml") takeYaml(); // It came first.
  if (!["accept", "decline"].includes(event.kind)) outdateToast(subjectOf(event));
  const last = events.at(-1);
  if (isTyping(event) && isTyping(last) && last !== sending) Object.assign(last.values, event.values);
  else events.push(event);
  keepForm();
  sync().catch(() => {}); // The refresh says what went wrong, and tries again.
  refreshSoon(delay);
}

// Settles once every event has been answered.
const sync = () => (syncing ??= sendEvents().finally(() => (syncing = sending = null)));

async function sendEvents() {
  while (events.length) {
    const [event, before] = [(sending = events[0]), state];
    if (event.kind === "yaml") event.before = yamlTaken;
    const answer = await ask("change", { state, event }).catch((error) => error);
    if (events[0] !== event) continue; // Start over or Undo came meanwhile.
    const failed = answer instanceof Error;
    if (failed && (!answer.answer || event.kind === "set")) throw answer; // It stays, to be sent again.
    events.shift();
    if (!failed) takeAnswer(answer, event, before);
    else if (event.kind === "yaml") refuseYaml(answer);
    else toast(event.kind === "link" ? `The link was not opened. ${answer.message}` : answer.message, button("OK", closeToast));
    keepForm();
  }
}

function takeAnswer(answer, event, before) {
  [state, current] = [answer.state, answer];
  if (event.kind === "link") forgetLink();
  const typedSince = (key) => events.some(({ kind, values }) => kind === "set" && key in values);
  writeWidgets(pick(answer.form, (key) => !typedSince(key)));
  followWithYaml(event, before);
  arrange();
  tryRewardsSoon();
  if (event.kind === "link" || event.kind === "file" || !same(before.pending, state.pending)) renewConsent();
  if (!answer.notes.length) return;
  const buttons = answer.undo ? [undoButton({ state: before, events: [] })] : [];
  if (answer.kept.length) buttons.push(button("Use the defaults", () => report({ kind: "reset", keys: answer.kept })));
  toast(answer.notes.join("\n"), ...buttons);
  toastSubject = subjectOf(event);
  if (!answer.undo) closeToastSoon();
  if (answer.undo && ["link", "file", "reset", "without"].includes(event.kind)) byId("undo").focus();
}

// What it replaces can be brought back in its turn.
function replaceState(next, message, undoText = "Undo") {
  const before = { state, events };
  cancelUploads();
  dropYaml();
  [state, events] = [next.state, [...next.events]];
  report(nothing());
  toast(message, undoButton(before, undoText));
  byId("undo").focus();
}

function undoButton(earlier, text = "Undo") {
  const undo = () => replaceState(earlier, "The form is back as it was.", text === "Undo" ? "Redo" : "Undo");
  return button(text, undo, { id: "undo", title: "Ctrl+Z" });
}

function keepForm() {
  const unsent = events.filter(({ kind }) => !["link", "yaml"].includes(kind)); // The address keeps a link.
  remember(STORAGE, { version: declared.release, state, events: unsent, view });
}

function restoreForm() {
  const saved = recall(STORAGE);
  view = saved?.view ?? view;
  [state, events] = [saved?.state ?? {}, saved?.events ?? []];
  if (saved && saved.version !== declared.release) events = [{ kind: "saved", form: saved }, ...events];
  report(nothing());
}
