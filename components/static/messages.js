// The message at the foot of the window, and the dialog.

let toastTimer;

const button = (text, onclick, properties = {}) => make("button", { onclick, ...properties }, text);

// One with buttons stays until it is closed, or for a while after the next edit.
function toast(text, ...buttons) {
  const close = button("×", closeToast, { ariaLabel: "Dismiss" });
  byId("toast").replaceChildren(text, ...buttons, close);
  clearTimeout(toastTimer);
  toastTimer = null;
  if (!buttons.length) closeToastSoon();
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
