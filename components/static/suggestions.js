// A list under a text box: the catalog, the data's columns, or what the Hub finds. Any text may still be typed.

const HUB_DATA = ["data.source", "data.eval_source"];
const SEARCHED = ["model.id", ...HUB_DATA];
const LOOKED_UP = ["model.id", "model.revision", "model.adapter", "model.tokenizer", "rewards.model_id"];
const offered = {}; // By key: pairs of a value and a remark.
const list = make("ul", { id: "suggestions", role: "listbox", tabIndex: -1 });
let searchTimer;

const keyOfBox = (box) => box.matches?.(".option input, .option textarea") && keyOf(box);

function closeSuggestions() {
  clearTimeout(searchTimer);
  list.box?.setAttribute("aria-expanded", "false");
  list.box?.removeAttribute("aria-activedescendant");
  list.box = null;
  list.remove();
}

function showSuggestions(box, pairs) {
  const items = pairs.map(([value, remark], at) =>
    make("li", { id: `suggestion-${at}`, role: "option", choice: value }, make("span", {}, value), make("small", {}, remark)),
  );
  list.replaceChildren(...items);
  list.box = box;
  box.role = "combobox";
  box.setAttribute("aria-controls", list.id);
  box.setAttribute("aria-expanded", items.length > 0);
  box.after(list);
}

function suggest(box, typing) {
  const key = keyOfBox(box);
  const choices = key && (HUB_DATA.includes(key) ? declared.datasets[form.method] : offered[key]);
  if (!choices) return;
  const text = typing ? box.value.trim() : "";
  const words = text.toLowerCase().split(/[\s_-]+/);
  const known = choices.filter(([value]) => words.every((word) => value.toLowerCase().includes(word)));
  showSuggestions(box, known);
  clearTimeout(searchTimer);
  // A private file's path is not for the Hub's ears.
  const searchable = SEARCHED.includes(key) && (key === "model.id" || !form["data.read_in_notebook"]);
  if (!searchable || !/^\w[\w .-]+(\/[\w.-]*)?$/.test(text)) return;
  searchTimer = setTimeout(async () => {
    const found = await ask(`search?key=${key}`, { text }).catch(() => []);
    const more = found.filter(([id]) => !known.some(([value]) => value === id));
    if (more.length && list.box === box && box.value.trim() === text) showSuggestions(box, [...known, ...more]);
  }, 250);
}

function takeSuggestion(item) {
  const key = keyOfBox(list.box);
  closeSuggestions();
  writeWidgets({ [key]: item.choice });
  report({ kind: "set", values: { [key]: item.choice } });
}

function moveInSuggestions(event) {
  if (event.key === "ArrowDown" && !list.box) return suggest(event.target, false);
  if (list.box !== event.target) return;
  const items = [...list.children];
  const at = items.findIndex((item) => item.ariaSelected === "true");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && items.length) {
    event.preventDefault();
    const next = items.at(at < 0 ? Math.min(step, 0) : (at + step) % items.length);
    for (const item of items) item.ariaSelected = item === next;
    list.box.setAttribute("aria-activedescendant", next.id);
    next.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter" && at >= 0) takeSuggestion(items[at]);
  else if (event.key === "Enter" || event.key === "Escape") closeSuggestions();
}

function startSuggestions() {
  document.addEventListener("click", (event) => suggest(event.target, false));
  document.addEventListener("input", (event) => suggest(event.target, true));
  document.addEventListener("focusout", closeSuggestions);
  document.addEventListener("keydown", moveInSuggestions);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
  list.addEventListener("click", (event) => {
    event.preventDefault(); // Else the label around it clicks the box, which opens the list again.
    if (event.target.closest("li")) takeSuggestion(event.target.closest("li"));
  });
}
