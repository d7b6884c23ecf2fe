// Values from a link or a file that could run code or send data away. They wait in `state.pending`, which no
// request carries, until the user has seen and accepted them.

const needsConsent = (key, value) =>
  declared.options[key]?.needsConsent && !same(value, state.values[key]) && !same(value, defaultOf(key));

// Characters that show as nothing, or that reorder the text around them, could hide what code does.
const spelledOut = (text) =>
  String(text).replace(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (mark) => `⟨U+${mark.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`);

function showPending() {
  const count = Object.keys(state.pending).length;
  const panel = byId("consent");
  if (panel.count === count) return;
  panel.count = count;
  const review = make("button", { className: "fix", onclick: askForConsent }, "Review");
  const text = `${count} value${count > 1 ? "s" : ""} from a link or a file must be accepted or declined first. `;
  panel.replaceChildren(...(count ? [make("p", {}, text, review)] : []));
}

// Says whether there was anything to ask.
function askForConsent() {
  const shown = { ...state.pending };
  if (!Object.keys(shown).length) return false;
  const answer = (values) => {
    state.pending = {};
    change(values);
    byId("dialog").close();
  };
  // Else the example function would stand in for the one declined.
  const dropped = "rewards.code" in shown ? { "rewards.use": state.values["rewards.use"].filter((name) => name !== "custom") } : {};
  const warning =
    "These came with the link or the file. They can run code in your notebook, with your tokens and your Drive, " +
    "or send your data elsewhere. Accept them only if you understand them or trust their author.";
  const values = Object.entries(shown).flatMap(([key, value]) => [
    make("h3", {}, declared.options[key].label, " ", make("code", {}, key)),
    make("pre", {}, spelledOut(value)),
  ]);
  // The focus starts at the top, so that a long value is read from its start and Enter accepts nothing.
  const top = make("p", { tabIndex: -1, autofocus: true }, warning);
  const accept = make("button", { className: "fix", onclick: () => answer(shown) }, "Accept");
  const decline = make("button", { className: "fix", onclick: () => answer(dropped) }, "Decline");
  showDialog("Read this before you use it", top, ...values, accept, decline);
  return true;
}
