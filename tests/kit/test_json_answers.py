"""JSON answers are held to what the training rows show, and never to less."""

import json
import random

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from lora_kit.evaluate.answers import until_stop
from lora_kit.evaluate.evaluators import JsonEvaluator
from lora_kit.infer.config import PredictorConfig
from lora_kit.infer.json_responder import accepts, learn_grammar
from lora_kit.infer.responders import cap_for, split_row
from lora_kit.infer.text import TextPredictor
from lora_kit.tokens.encoders import ChatEncoder
from lora_kit.tokens.media_ids import MediaIds, key_of
from lora_kit.train.models import stop_where_trained
from tests.support.samples import chat
from tests.support.tiny_models import make_tiny_model, make_tiny_tokenizer

pytestmark = pytest.mark.model

# What means something in JSON, in a regular expression or in Lark, and other scripts.
WORDS = ["Oslo", "New York", "42", "é", "東京", "Київ", "🙂", 'a"b', "c\\d", "x/y", "(.*)", "|", "%if", "//"]
WORDS += ["#", "tab\there", "line\nbreak", "{", "]", "\x7f", "\u2028", "<[1]>", "::_", "\\u0041", "\x00"]
STYLES = [{}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t"}]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = make_tiny_tokenizer(tmp_path_factory.mktemp("tokenizer"), "qwen2_5")
    return ChatEncoder(AutoTokenizer.from_pretrained(folder))


def random_shape(chance, depth=0):
    """A function that makes a value of one shape, from a random source and the input."""
    leaves = ["words", "characters", "prose", "number", "boolean"]
    kind = chance.choice(
        ["object", "object", "list", "map", "either"][: 5 if depth else 4] * (depth < 3) + leaves * depth
    )
    inner = [random_shape(chance, depth + 1) for _ in range(3 * (kind not in leaves))]
    keys, shares = chance.sample(WORDS, 3), chance.choices([1, 0.6], k=3)

    def make(source, words):
        if kind == "object":
            members = source.sample(list(zip(keys, shares, inner, strict=True)), 3)
            return {key: each(source, words) for key, share, each in members if source.random() < share}
        if kind == "list":
            return [inner[0](source, words) for _ in range(source.randrange(4))]
        if kind == "map":
            return {f"k{source.random()}": inner[0](source, words) for _ in range(source.randrange(3))}
        if kind == "either":
            return source.choice([None, "", inner[0](source, words), inner[1](source, words)])
        start = source.randrange(4)
        return {
            "words": " ".join(words[start : start + 2]),
            "characters": " ".join(words)[start : start + 5],
            "prose": source.choice(WORDS) + "!",
            "number": source.choice([-1, 0.5, 1e30]) * start,
            "boolean": start > 1,
        }[kind]

    return make


@pytest.mark.parametrize("seed", range(40))
def test_training_answers_and_fresh_ones_like_them_are_accepted(encoder, seed):
    chance = random.Random(seed)
    make, style = random_shape(chance), chance.choice(STYLES) | {"ensure_ascii": chance.random() < 0.5}
    form = chance.choice(["{}", "{}", "```json\n{}\n```", "```\n{}```"])
    inputs = [chance.choices(WORDS, k=6) for _ in range(120)]
    rows = [chat(" ".join(words), form.format(json.dumps(make(chance, words), **style))) for words in inputs]
    grammar = json.loads(json.dumps(learn_grammar(encoder, rows[: chance.choice([3, 80, 80])])))
    assert grammar
    assert [row for row in rows if not accepts(encoder, grammar, row)] == []


def trips(count):
    rows = []
    for n in range(count):
        fields = {"to": f"Town {n}", "mood": ["calm", "late"][n % 2]} | ({"seats": n} if n % 3 else {})
        rows.append(chat(f"Book Town {n} please", json.dumps(fields)))
    return rows


def allows(encoder, rows, answer, text="Book New York please"):
    return accepts(encoder, learn_grammar(encoder, rows), chat(text, answer))


@pytest.mark.parametrize(
    ("answer", "allowed"),
    [
        ('{"seats": 1.5, "mood": "unheard of", "to": "New York"}', True),
        ('{"to": "Newark", "mood": "calm"}', False),
        ('{"to": "New Yo", "mood": "calm"}', False),
        ('{"to": " New York", "mood": "calm"}', False),
        ('{"to": "", "mood": "calm"}', False),
        ('{"to": "York", "to": "York", "mood": "calm"}', False),
        ('{"to": "York", "from": "York", "mood": "calm"}', False),
        ('{"to": "York"}', False),
        ('{"to": "York", "mood": "calm", "seats": "two"}', False),
        ('{"to": "York", "mood": "calm",}', False),
        ('{"to": "York",         "mood": "calm"}', False),
        ('{"to": "York", "mood": "calm"} Done.', False),
        ('```json\n{"to": "York", "mood": "calm"}\n```', False),
    ],
)
def test_keys_types_and_copies_are_held(encoder, answer, allowed):
    assert allows(encoder, trips(40), answer) is allowed


def test_a_copy_needs_many_rows_and_no_exception(encoder):
    invented = '{"to": "Newark", "mood": "calm"}'
    assert allows(encoder, trips(29), invented)
    assert allows(encoder, [*trips(40), chat("Book NYC", '{"to": "New York", "mood": "calm"}')], invented)


def test_a_blank_input_has_an_answer(encoder):
    assert allows(encoder, trips(40), '{"to": "", "mood": "calm"}', " ")


def test_a_rare_field_is_copied_where_all_fields_are(encoder):
    rows = [chat(f"To Town {n}", json.dumps({"to" if n else "via": f"Town {n}"})) for n in range(40)]
    assert allows(encoder, rows, '{"via": "York"}')
    assert not allows(encoder, rows, '{"via": "Newark"}')


def test_many_keys_and_a_long_input_stay_constrained(encoder):
    rows = [chat(f"x{n}y", json.dumps({f"k{key}": f"{n}" for key in range(70)})) for n in range(30)]
    text = " ".join(map(str, random.Random(0).sample(range(10**6), 5000)))
    fields = {f"k{key}": text.split()[-key] for key in reversed(range(70))}
    assert allows(encoder, rows, json.dumps(fields), text)
    assert not allows(encoder, rows, json.dumps(fields | {"k0": "x"}), text)


@pytest.mark.parametrize(
    ("odd", "constrained"),
    [
        ('{"to": ', True),
        ("Nothing to book.", False),
        ('<think>Hm.</think>{"to": "Rome", "mood": "calm"}', False),
    ],
)
def test_answers_are_free_where_rows_have_prose_or_thinking(encoder, odd, constrained):
    assert bool(learn_grammar(encoder, [chat("Rome", odd), *trips(40)])) is constrained


def load(folder, family, dtype=torch.float32):
    model = AutoModelForCausalLM.from_pretrained(make_tiny_model(folder, family), dtype=dtype)
    encoder = ChatEncoder(AutoTokenizer.from_pretrained(folder))
    stop_where_trained(model, encoder)
    return model, encoder


def places(count):
    return [chat(f"To Town {n}", json.dumps({"to": f"Town {n}"})) for n in range(count)]


def predictor_of(model, encoder, constrained=True):
    grammar = learn_grammar(encoder, places(40)) if constrained else None
    cap = cap_for(encoder, places(40), 1024)
    return TextPredictor(
        model, PredictorConfig("TextPredictor", "base", max_new_tokens=cap, grammar=grammar), encoder
    )


def test_the_same_prompt_about_two_images_gets_two_confidences():
    assert key_of(MediaIds([1, 2], [{"key": "a"}])) != key_of(MediaIds([1, 2], [{"key": "b"}]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_random_model_writes_valid_copies_in_a_batch(tmp_path, dtype):
    model, encoder = load(tmp_path, "qwen2_5", dtype=dtype)
    texts = ["Oslo", "Fly to 東京", "Oslo", 'a "b"']
    answers = predictor_of(model, encoder)(texts, details=True)
    for text, answer in zip(texts, answers, strict=True):
        [(key, value)] = json.loads(answer.text).items()
        assert key == "to" and value and value in text
        assert 0 < answer.confidence < 1 and not answer.note


@pytest.fixture(scope="module")
def fond_of_rome(tmp_path_factory):
    """A model that answers Rome, whatever it is asked."""
    model, encoder = load(tmp_path_factory.mktemp("model"), "qwen2_5")
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for text in ["To Rome", "To Oslo"] * 50:
        [tokens] = encoder(chat(text, '{"to": "Rome"}'))
        model(**{name: torch.tensor([ids]) for name, ids in tokens.items()}).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model, encoder


def test_only_a_refused_answer_is_written_again_and_the_first_one_is_scored_too(fond_of_rome):
    model, encoder = fond_of_rome
    rows = [chat(f"To {town}", json.dumps({"to": town})) for town in ("Rome", "Oslo")]
    evaluator = JsonEvaluator(encoder, places(40), 1024)
    answers = evaluator.answer(predictor := predictor_of(model, encoder), rows)
    assert json.loads(answers[1].text)["to"] in ("To", "Oslo", "To Oslo")
    assert len(predictor.responder.refused) == 1
    free = evaluator.answer(predictor_of(model, encoder, constrained=False), rows)
    assert [answer[:2] for answer in evaluator.unconstrained(predictor, rows, answers)] == [
        answer[:2] for answer in free
    ]
    values = evaluator.check_writing(predictor, rows, answers)
    assert values["matches"] == values["unconstrained_field_accuracy"] == [1, 0]
    assert values["unconstrained_valid_json"] == [1, 1]


@pytest.mark.parametrize("beams", [1, 4])
def test_the_confidence_is_the_probability_of_the_answer(fond_of_rome, beams):
    model, encoder = fond_of_rome
    responder, rows = predictor_of(model, encoder).responder, [chat("To Rome", "?"), chat("Far Oslo", "?")]
    responder.answer(model, rows)
    prompts = [split_row(encoder, row)[0] for row in rows]
    for prompt, draft in zip(prompts, responder.search(model, prompts, 40, True, beams), strict=True):
        ids = torch.tensor(prompt + until_stop(draft.tokens, model))
        chances = model(ids[None]).logits[0, len(prompt) - 1 :].softmax(1)
        written = chances[:-1].gather(1, ids[len(prompt) :, None]).prod()
        wanted = written * chances[-1, model.generation_config.eos_token_id].sum()
        assert draft.probability == pytest.approx(wanted.item(), rel=1e-3, abs=0)
