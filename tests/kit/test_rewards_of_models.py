"""A model as a reward, against the same model called by hand, and what the app finds out about it."""

import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from lora_kit.train import reward_model
from lora_kit.train.reward_model import load_reward_model
from notebook_builder import Recipe, check
from notebook_builder.catalog.reward_models import look_up_reward_model
from tests.support.hub import StandInHub
from tests.support.tiny_models import make_tiny_model

PROMPT = [{"role": "user", "content": "How are you?"}]
ANSWERS = ["Fine.", "I am fine, thank you. How are you today?", "No, this is wrong."]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(make_tiny_model(tmp_path_factory.mktemp("base"), "qwen2_5"))


def with_head(base, **head):
    torch.manual_seed(0)
    return AutoModelForSequenceClassification.from_pretrained(base, dtype=torch.float32, **head).eval()


def save(model, base, folder):
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(base).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def classifier(base, tmp_path_factory):
    model = with_head(base, id2label={0: "NEGATIVE", 1: "POSITIVE"})
    return save(model, base, tmp_path_factory.mktemp("classifier"))


def score(judge, answers=ANSWERS):
    completions = [[{"role": "assistant", "content": answer}] for answer in answers]
    return judge(prompts=[PROMPT] * len(answers), completions=completions, answer=[])


@pytest.mark.parametrize("as_adapter", [False, True])
def test_a_reward_model_scores_each_chat_as_it_would_alone(base, tmp_path, as_adapter):
    model, tokenizer = with_head(base, num_labels=1), AutoTokenizer.from_pretrained(base)
    if as_adapter:
        lora = LoraConfig(task_type="SEQ_CLS", target_modules="all-linear", init_lora_weights=False)
        model = get_peft_model(model, lora).eval()
    chats = [[*PROMPT, {"role": "assistant", "content": answer}] for answer in ANSWERS]
    alone = [model(**tokenizer.apply_chat_template(c, return_tensors="pt")).logits.item() for c in chats]
    folder = save(model, base, tmp_path)
    assert score(load_reward_model(folder)) == pytest.approx(alone, abs=1e-5)
    facts = look_up_reward_model(folder)
    assert len(facts.labels) == 1 and not facts.problems
    assert facts.parameters == pytest.approx(sum(p.numel() for p in model.parameters()), rel=0.5)


def test_a_classifier_gives_the_chance_of_its_label_for_the_answer_alone(classifier, monkeypatch):
    model, tokenizer = with_head(classifier), AutoTokenizer.from_pretrained(classifier)
    alone = [model(**tokenizer(a, return_tensors="pt")).logits.softmax(-1)[0, 1].item() for a in ANSWERS]
    monkeypatch.setattr(reward_model, "JUDGED_TOKENS", 30)  # Several batches.
    judge = load_reward_model(classifier, "positive")
    assert score(judge) == pytest.approx(alone, abs=1e-5)
    assert score(judge, [f"<think>Hm.</think> {ANSWERS[0]}"]) == pytest.approx(alone[:1], abs=1e-5)
    assert all(0 < value < 1 for value in score(judge, ["", "long " * 500]))


def test_what_cannot_judge_is_refused_in_the_form_and_in_the_notebook(base, classifier, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "task_type": "CAUSAL_LM"}))
    for folder, words in ((base, "not a reward model"), (str(tmp_path), "the method reward")):
        assert words in look_up_reward_model(folder).problems[0].message
        with pytest.raises(RuntimeError, match=words):
            load_reward_model(folder)
    with pytest.raises(RuntimeError, match="NEGATIVE, POSITIVE"):
        load_reward_model(classifier, "happy")


def test_the_form_offers_the_labels_of_a_hub_classifier(classifier, base, tmp_path, monkeypatch):
    with StandInHub() as hub:
        hub.add_model("ann/mood", classifier)
        hub.connect(monkeypatch, tmp_path)

        def problems(**rewards):
            recipe = Recipe(method="grpo", model={"id": base}, rewards={"use": ["model"], **rewards})
            return [problem for problem in check(recipe).problems if problem.key.startswith("rewards.")]

        (unnamed,) = problems(model_id="https://huggingface.co/ann/mood")
        assert [fix.changes["rewards.model_label"] for fix in unnamed.fixes] == ["NEGATIVE", "POSITIVE"]
        assert problems(model_id="ann/mood", model_label="positive") == []
        assert "no public model" in problems(model_id="ann/other")[0].message
        assert "Name the model" in problems()[0].message
