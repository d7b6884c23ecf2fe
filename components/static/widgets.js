// Between Gradio's widgets and the state. Only the browser's input events count as the user's edits, so a value
// that this script writes is never mistaken for one.

const form = {}; // What each widget holds.
let declared; // What declarations.py says of the options and limits.
let writes = {};
let helpShown = "beginner"; // The view whose help the widgets have.

const fieldId = (key) => key.replace(".", "-");
const keyOf = (element) => element.closest?.(".option")?.id.replace("-", ".");

function valueOf(input, key) {
  if (input.type !== "checkbox") return input.value;
  if (!Array.isArray(form[key])) return input.checked;
  const others = form[key].filter((name) => name !== input.name);
  return input.checked ? [...others, input.name] : others;
}

function edited(input) {
  const key = keyOf(input);
  form[key] = valueOf(input, key);
  report({ kind: "set", values: { [key]: form[key] } }, LOOKED_UP.includes(key) ? 350 : 30);
}

function writeWidgets(values) {
  for (const [key, value] of Object.entries(values)) {
    if (!same(form[key], value)) form[key] = writes[key] = value;
  }
  if (Object.keys(writes).length) window.writeWidgets();
}

// Gradio calls this for the widgets' new values and help, in the order of the options.
function takeWrites() {
  const [taken, isNewView] = [writes, helpShown !== view];
  [writes, helpShown] = [{}, view];
  return Object.keys(form).map((key) => ({
    __type__: "update",
    ...(key in taken && { value: form[key] }),
    ...(isNewView && { info: declared.help[key][view] }),
  }));
}

// Under its field, and tied to it for screen readers.
function showFieldErrors(errors) {
  for (const key of Object.keys(form)) {
    const [field, id] = [byId(fieldId(key)), `${fieldId(key)}-error`];
    if (byId(id)?.painted === errors[key]) continue;
    if (byId(id)?.contains(document.activeElement)) field.querySelector("input, textarea").focus({ preventScroll: true });
    byId(id)?.remove();
    for (const input of field.querySelectorAll("input, textarea")) {
      input.ariaInvalid = key in errors ? "true" : null;
      if (key in errors) input.setAttribute("aria-describedby", id);
      else input.removeAttribute("aria-describedby");
    }
    if (!(key in errors)) continue;
    // The server has escaped every value in it.
    field.append(make("div", { id, className: "field-error", innerHTML: errors[key], painted: errors[key] }));
    unfold(key);
  }
}
