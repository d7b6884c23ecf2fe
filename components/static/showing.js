// Hides the options that the server does not put in view, unless the user is at them.

const visibility = make("style");
let revealed = new Set(); // Fields that are shown whatever the view, because the user went to them.

function isShown(key) {
  if (revealed.has(key) || latest.errors.includes(key)) return true;
  if (!(key in current.views)) return false;
  if (document.activeElement?.closest(".option")?.id === fieldId(key)) return true;
  return [current.views[key], latest.views[key]].some((first) => first === "beginner" || first === view);
}

// By a style sheet, which holds whenever Gradio draws a widget again.
function arrange() {
  const hidden = Object.keys(form).filter((key) => !isShown(key));
  const gone = [...hidden.map(fieldId), ...hidden.filter((key) => declared.files.includes(key)).map((key) => uploadBox(key).id)];
  const isEmpty = (box) => [...box.querySelectorAll(".option")].every(({ id }) => gone.includes(id));
  for (const pair of document.querySelectorAll("#form .pair")) pair.hidden = isEmpty(pair);
  for (const group of document.querySelectorAll("#form [id^=group-]")) if (isEmpty(group)) gone.push(group.id);
  if (!current.needsReference) gone.push("trial-right-label");
  const rules = gone.map((id) => `#${id} { display: none !important; }`).join("\n");
  if (visibility.textContent !== rules) visibility.textContent = rules;
  const goal = events.findLast((event) => event.values?.goal)?.values.goal ?? current.goal;
  for (const [name, chosen] of Object.entries({ goal, view })) {
    for (const radio of document.getElementsByName(name)) radio.checked = radio.value === chosen;
  }
  if (helpShown !== view) window.writeWidgets();
  paintPanels(current.panels);
  showUploads();
}

function unfold(key) {
  byId(fieldId(key)).closest(".fold")?.querySelector(":scope > button:not(.open)")?.click();
}

async function reveal(key) {
  revealed.add(key);
  arrange();
  unfold(key);
  const find = () => byId(fieldId(key))?.querySelector("input:checked, textarea") ?? byId(fieldId(key))?.querySelector("input");
  await until(() => find()?.offsetParent);
  find().focus({ preventScroll: true });
  find().scrollIntoView({ block: "center" });
}

async function until(isReady) {
  while (!isReady()) await new Promise((resolve) => setTimeout(resolve, 20));
}
