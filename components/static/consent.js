// Values from a link or a file that could run code or send data away. They wait in `state.pending`, which is in
// no recipe, until the user has seen and accepted them.

const READING_MILLISECONDS = 500; // So that a click meant for an earlier dialog accepts nothing.

// Characters that show as nothing, or that reorder the text around them, could hide what code does.
const spelledOut = (text) =>
  String(text).replace(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (mark) => `⟨U+${mark.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`);

// An open dialog is about the recipe before this one.
function renewConsent() {
  byId("dialog").close();
  askForConsent();
}

// Says whether there was anything to ask.
function askForConsent() {
  if (!current.pending.length) return false;
  const shown = current.state.pending;
  const answer = (kind) => () => {
    byId("dialog").close();
    report({ kind, values: shown });
  };
  const warning =
    "These came with the link or the file. They can run code in your notebook, with your tokens and your Drive, " +
    "or send your data and your model elsewhere. Accept them only if you understand them or trust their author.";
  const sent = current.destinations.map((sentence) => make("p", { className: "destination" }, spelledOut(sentence)));
  const values = current.pending.flatMap(([key, label, value]) => [
    make("h3", {}, label, " ", make("code", {}, key)),
    make("pre", {}, spelledOut(value)),
  ]);
  // The focus starts at the top, so that a long value is read from its start and Enter accepts nothing.
  const top = make("p", { tabIndex: -1, autofocus: true }, warning);
  const accept = button("Accept", answer("accept"), { className: "fix", disabled: true });
  setTimeout(() => (accept.disabled = false), READING_MILLISECONDS);
  showDialog("Read this before you use it", top, ...sent, ...values, accept, button("Decline", answer("decline"), { className: "fix" }));
  return true;
}
