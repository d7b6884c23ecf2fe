// The message at the foot of the window, and the dialog.

let toastTimer;
let toastSubject = null; // The box whose edit the message is about, if any.

const button = (text, onclick, properties = {}) => make("button", { onclick, ...properties }, text);

// One with buttons stays until it is closed, or until the next edit.
function toast(text, ...buttons) {
  const close = button("×", closeToast, { ariaLabel: "Dismiss" });
  byId("toast").replaceChildren(text, ...buttons, close);
  clearTimeout(toastTimer);
  toastTimer = toastSubject = null;
  if (!buttons.length) closeToastSoon();
}

// After an edit it may no longer be true. But typing on in the same box leaves time to read it.
function outdateToast(subject) {
  if (subject && subject === toastSubject) closeToastSoon();
  else closeToast();
}

function closeToastSoon() {
  const panel = byId("toast");
  if (!panel.textContent) return;
  toastTimer ??= setTimeout(() => panel.matches(":focus-within") || closeToast(), 8000 + 50 * panel.textContent.length);
}

function closeToast() {
  byId("toast").replaceChildren();
}

function showDialog(title, ...content) {
  const dialog = byId("dialog");
  dialog.close(); // Opening it afresh puts the focus at its start.
  dialog.ariaLabel = title;
  dialog.replaceChildren(make("h2", {}, title), ...content, button("Close", () => dialog.close()));
  dialog.showModal();
}
