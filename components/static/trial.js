// Scores a sample answer with the built-in rewards, as the user types.

let trialTimer;
let trialAsked = null; // The question whose scores are shown, or on their way.
let trialBusy = false;
let rowAnswer = "";

// It follows the row in the preview, until the user writes their own.
function offerReference(answer) {
  const box = byId("trial-right");
  if (box.value === rowAnswer || !box.value) {
    box.value = answer;
    rowAnswer = box.value; // A text area rewrites line ends.
  }
  tryRewardsSoon();
}

function tryRewardsSoon() {
  clearTimeout(trialTimer);
  trialTimer = setTimeout(tryRewards, 200);
}

async function tryRewards() {
  if (trialBusy) return tryRewardsSoon();
  const values = pick(form, (key) => key === "method" || (key.startsWith("rewards.") && key !== "rewards.code"));
  const question = { values, text: byId("trial-answer").value, answer: byId("trial-right").value };
  if (same(question, trialAsked)) return;
  trialAsked = question;
  const panel = byId("trial-scores");
  if (!question.text || !("rewards.use" in current.views)) return panel.replaceChildren();
  panel.ariaBusy = trialBusy = true;
  try {
    panel.innerHTML = (await ask("rewards", question)).scores; // The server has escaped every value in it.
  } catch (error) {
    if (!error.answer) trialAsked = null;
    panel.replaceChildren(make("p", { className: "bad" }, error.message));
  }
  panel.ariaBusy = trialBusy = false;
}
