"""The generation loop against transformers' own `generate`, on tiny models of each architecture."""

import json
import math
import random
from functools import cache
from types import SimpleNamespace

import pytest
import torch
import trl
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSpeechSeq2Seq,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
)

from lora_kit.evaluate.answers import generate_answers
from lora_kit.evaluate.losses import log_probs_of
from lora_kit.generation import cache as slots
from lora_kit.generation.loop import GREEDY, run_search, text_inputs
from lora_kit.generation.rollouts import generate_rollouts
from lora_kit.generation.searches import LabelSearch
from lora_kit.infer.constraints import GrammarSearch
from lora_kit.media.audio import check_audio
from lora_kit.media.store import MediaStore
from lora_kit.speed.equal_rewards import skip_equal_rewards
from lora_kit.tokens.media_ids import MediaIds
from lora_kit.tokens.transcripts import TranscriptEncoder
from lora_kit.train.brief_runs import copy_weights, has_weights
from lora_kit.train.models import evaluating, generate_with_autocast, prepare_quantized_layers
from lora_kit.train.saved_adapter import without_adapter
from lora_kit.train.speech import Listener, transcribe_as_trained
from tests.kit.test_speedups import DECODERS, OPENING, ROWS, tokens
from tests.support.tiny_families import SEQ2SEQ_FAMILIES
from tests.support.tiny_media import clip, make_tiny_whisper
from tests.support.tiny_models import fix_weights, make_tiny_model

pytestmark = pytest.mark.model

# With one that shares nothing, one of a single token, and one that outgrows a sliding window.
PROMPTS = [*ROWS, tokens(12, "other"), [7], OPENING + tokens(100, "long")]
STOPS = list(range(3, 500, 9))  # So many that the answers end at different lengths.


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: fix_weights(make_tiny_model(tmp_path_factory.mktemp(family), family)))


@pytest.fixture
def load(folder_of):
    def load(family="qwen3", bits=None, dtype=torch.float32, **lora):
        is_t5 = family in SEQ2SEQ_FAMILIES
        quantization = bits and BitsAndBytesConfig(**{f"load_in_{bits}bit": True})
        base = (AutoModelForSeq2SeqLM if is_t5 else AutoModelForCausalLM).from_pretrained(
            folder_of(family), dtype=dtype, quantization_config=quantization, device_map="cpu"
        )
        prepare_quantized_layers(base)
        base.generation_config.update(eos_token_id=STOPS, pad_token_id=0)
        torch.manual_seed(0)
        config = LoraConfig(
            task_type="SEQ_2_SEQ_LM" if is_t5 else "CAUSAL_LM",
            target_modules=r"(?!.*(vision|audio)).*\.(o_proj|qkv_proj|v_proj|o)",
            init_lora_weights=False,
            lora_alpha=24,
            **lora,
        )
        return get_peft_model(base, config).eval()

    return load


def plain_answer(model, prompt, cap=12, **decoding):
    """One prompt by itself, through PEFT and transformers alone."""
    output = model.generate(**text_inputs(model, [prompt]), max_new_tokens=cap, **GREEDY | decoding)
    return output[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist()


def restless(ids, scores):
    """A random model would repeat one token for ever. This forbids the last three, and ends a row now and then."""
    scores = scores.scatter(1, ids[:, -3:], -torch.inf).index_fill(1, torch.tensor(0), -torch.inf)
    scores[ids.sum(1) % 8 == 0, STOPS[0]] = 1e4
    return scores


def shapes_read(model):
    shapes = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    return shapes


@pytest.mark.parametrize("family", [*DECODERS, *SEQ2SEQ_FAMILIES])
def test_answers_are_those_of_plain_generate(family, load, monkeypatch):
    monkeypatch.setattr(slots, "PASS_TOKENS", 100)
    model = load(family)
    answers = generate_answers(model, PROMPTS, 12, logits_processor=[restless])
    assert answers == [plain_answer(model, prompt, logits_processor=[restless]) for prompt in PROMPTS]
    assert len(set(map(len, answers))) > 1


@pytest.mark.parametrize("family", DECODERS)
def test_the_loss_after_a_shared_opening_is_that_of_each_row_alone(family, load):
    model, rows = load(family), [*ROWS, PROMPTS[-1], tokens(50, "other"), [*OPENING, 5, 6]]
    starts = [43] * (len(rows) - 1) + [20]  # The last is trained within the opening.
    both = list(zip(rows, starts, strict=True))
    sequences = [{"input_ids": ids, "labels": [-100] * start + ids[start:]} for ids, start in both]
    with torch.no_grad():
        alone = [model(torch.tensor([ids])).logits[0].float().log_softmax(1) for ids in rows]
        shapes = shapes_read(model)
        found = log_probs_of(model, sequences)
    wanted = [
        sum(float(own[at - 1, ids[at]]) for at in range(start, len(ids)))
        for own, (ids, start) in zip(alone, both, strict=True)
    ]
    assert found == pytest.approx(wanted, rel=1e-4)
    assert (shapes[0] == (1, len(OPENING) - 1)) == slots.suits_slots(model, len(PROMPTS[-1]))


def test_a_model_that_leaves_the_cache_empty_reads_each_opening_itself():
    config = AutoConfig.for_model("rwkv", vocab_size=2000, hidden_size=16, num_hidden_layers=2)
    model = AutoModelForCausalLM.from_config(config).eval()
    sequences = [{"input_ids": ids, "labels": [-100] * 43 + ids[43:]} for ids in ROWS]
    with torch.no_grad():
        alone = [log_probs_of(model, [each])[0] for each in sequences]
        assert log_probs_of(model, sequences) == pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"bits": 4},
        {"bits": 4, "dtype": torch.bfloat16},
        {"dtype": torch.float16},
        {"use_dora": True},
        {"use_rslora": True},
        {"lora_bias": True},
    ],
    ids=str,
)
def test_the_logits_are_those_of_pefts_layers(options, load):
    model, seen = load(**options), []
    watch = {"logits_processor": [lambda _, scores: seen.append(scores.clone()) or scores]}
    with evaluating(model, dtype := options.get("dtype", torch.float32)):
        generate_answers(model, [ROWS[0]], 1, **watch)
        plain_answer(model, ROWS[0], 1, **watch)
    assert (seen[0] - seen[1]).norm() / seen[1].norm() < max(1e-5, 4 * torch.finfo(dtype).eps)
    assert not any("forward" in vars(layer) for layer in model.modules())


def test_a_disabled_adapter_stays_disabled(load):
    model = load()
    trained = generate_answers(model, ROWS, 12)
    with model.disable_adapter():
        assert trained != generate_answers(model, ROWS, 12) == [plain_answer(model, row) for row in ROWS]


def test_a_prefix_and_a_repeated_prompt_are_read_once_and_finished_rows_leave(load):
    model = load()
    shapes, prompts = shapes_read(model), [OPENING + tokens(10, seed) for seed in range(6)] * 3
    answers = generate_answers(model, prompts, 12)
    assert sum(map(math.prod, shapes)) == 40 + 6 * 10 + sum(len(answer) - 1 for answer in answers)


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5"])
def test_a_batch_that_runs_out_of_memory_halfway_is_halved(family, load):
    model = load(family)
    wanted = generate_answers(model, PROMPTS, 12)

    def cramped(_, ids):
        if ids[0].shape[1] == 1 and len(ids[0]) > 2:
            raise torch.OutOfMemoryError

    model.get_input_embeddings().register_forward_pre_hook(cramped)
    assert generate_answers(model, PROMPTS, 12) == wanted


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5", "t5"])
def test_beams_find_what_transformers_finds(family, load):
    model = load(family)
    model.get_output_embeddings().register_forward_hook(lambda _, __, logits: 4 * logits)  # As if trained.
    drafts = run_search(model, ROWS, GrammarSearch(STOPS, 12, None, 4))
    wanted = [plain_answer(model, row, num_beams=4, length_penalty=0.0) for row in ROWS]
    assert [list(draft.tokens) for draft in drafts] == wanted != generate_answers(model, ROWS, 12)


def test_a_label_ends_where_no_other_is_left_and_has_its_chance_among_them(load):
    model, chance = load(), random.Random(0)
    labels = list({(*chance.choices([4, 5], k=chance.randrange(1, 4)), 8, 8, 8, 3) for _ in range(9)})
    shapes = shapes_read(model)
    drafts = run_search(model, ROWS, LabelSearch(labels))
    assert len(shapes) <= 2 + 3
    for prompt, draft in zip(ROWS, drafts, strict=True):
        written, total = (), 1.0
        while written not in labels:
            allowed = sorted({label[len(written)] for label in labels if label[: len(written)] == written})
            best = model(torch.tensor([[*prompt, *written]])).logits[0, -1, allowed].softmax(0).max(0)
            written, total = (*written, allowed[best.indices]), total * best.values.item()
        assert (draft.tokens, math.exp(draft.log_prob)) == (written, pytest.approx(total, rel=1e-4))


def test_samples_follow_the_tempered_distribution(load):
    model = load()
    torch.manual_seed(0)
    answers = generate_answers(model, [ROWS[0]] * 1000, 1, do_sample=True, temperature=0.5, top_k=3)
    best = model(torch.tensor([ROWS[0]])).logits[0, -1].topk(3)
    shares = [answers.count([token]) / 1000 for token in best.indices.tolist()]
    assert shares == pytest.approx((best.values / 0.5).softmax(0).tolist(), abs=0.05)


@pytest.mark.parametrize("method", ["GRPO", "RLOO"])
def test_a_trainer_gets_the_rollouts_of_its_own_way_and_reads_each_prompt_once(
    method, load, folder_of, tmp_path
):
    def rollouts(ours):
        model, written = load(), []
        sizes = {"num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 12}
        trainer = getattr(trl, f"{method}Trainer")(
            model,
            lambda completion_ids, **_: written.extend(completion_ids) or [0.0] * 8,
            getattr(trl, f"{method}Config")(
                tmp_path, use_cpu=True, bf16=False, top_k=1, max_steps=1, **sizes
            ),
            Dataset.from_dict({"prompt": ["What is the capital of France?", "How do I change my card?"]}),
            processing_class=AutoTokenizer.from_pretrained(folder_of("qwen3")),
        )
        if ours:
            generate_rollouts(trainer)
        shapes = shapes_read(model)
        trainer.train()
        return written, shapes

    (plain, plain_shapes), (written, shapes) = rollouts(False), rollouts(True)
    assert written == plain
    assert (plain_shapes[0][0], shapes[1][0]) == (8, 2)


@pytest.mark.parametrize(
    ("settings", "skips"),
    [
        ({}, True),
        ({"num_iterations": 2}, True),
        ({"beta": 0.1}, False),
        ({"loss_type": "grpo"}, False),
        ({"entropy_coef": 0.1}, False),
        ({"top_entropy_quantile": 0.5}, False),
    ],
)
def test_answers_with_equal_rewards_are_not_read_again_and_the_weights_stay_the_same(
    settings, skips, load, folder_of, tmp_path
):
    def reward(prompts, completion_ids, **_):
        return [
            ids[0] / 100 if "France" in asked else 1
            for asked, ids in zip(prompts, completion_ids, strict=True)
        ]

    def train(ours):
        model, rows = load(), []
        sizes = {"num_generations": 2, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}
        plain = {"use_cpu": True, "bf16": False, "optim": "sgd", "learning_rate": 1, "save_strategy": "no"}
        trainer = trl.GRPOTrainer(
            model,
            reward,
            trl.GRPOConfig(tmp_path, max_steps=2, max_completion_length=6, **sizes, **plain, **settings),
            Dataset.from_dict({"prompt": ["What is the capital of France?", "How do I pay?", "Why not?"]}),
            processing_class=AutoTokenizer.from_pretrained(folder_of("qwen3")),
        )
        if ours:
            skip_equal_rewards(trainer)
        model.get_input_embeddings().register_forward_pre_hook(
            lambda _, given: rows.append(len(given[0]) * torch.is_grad_enabled())
        )
        trainer.train()
        return copy_weights(model), sum(rows)

    (wanted, all_rows), (weights, rows) = train(False), train(True)
    torch.testing.assert_close(weights, wanted)
    assert (rows < all_rows) == skips and not has_weights(load(), weights)


def test_rollouts_in_16_bits_leave_autocast_off(load):
    model, ids = load(), torch.tensor([ROWS[0]])
    config = GenerationConfig(max_new_tokens=2, eos_token_id=STOPS, pad_token_id=0)
    usual = SimpleNamespace(use_vllm=False, generation_kwargs=None, cache_implementation=None)
    generate_rollouts(SimpleNamespace(model=model, args=usual, generation_config=config))
    generate_with_autocast(model, torch.bfloat16)
    with torch.no_grad():
        model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), generation_config=config)
    assert not torch.is_autocast_enabled("cpu")


def test_whisper_hears_a_clip_once_for_its_loss_and_its_transcript(tmp_path):
    model = AutoModelForSpeechSeq2Seq.from_pretrained(make_tiny_whisper(tmp_path), dtype=torch.float32)
    encoder, store = TranscriptEncoder(AutoTokenizer.from_pretrained(tmp_path), "en"), MediaStore(check_audio)
    listener = Listener(AutoFeatureExtractor.from_pretrained(tmp_path), store)
    clips = [store.add("a.wav", clip(pitch)) for pitch in (200, 900, 4000)]
    ids = [*encoder.opening, 5, 6]
    sequences = [{"input_ids": MediaIds(ids, [each]), "labels": ids} for each in clips]
    transcribe_as_trained(model, encoder, sequences)
    batch = listener.collate(
        [{"input_ids": ids, "labels": ids, "media": json.dumps([each])} for each in clips]
    )
    loss, heard = model(**batch).loss.item(), []
    written = model.generate(batch["input_features"], max_length=10, force_unique_generate_call=True)
    model.get_encoder().register_forward_pre_hook(lambda _, given: heard.append(len(given[0])))
    with torch.no_grad(), listener.hearing_once():
        log_probs = listener.log_probs(model, sequences[:2]) + listener.log_probs(model, sequences[2:])
        answers = listener.generate(model, [MediaIds(encoder.opening, [each]) for each in clips], 6)
    assert -sum(log_probs) / batch["labels"].numel() == pytest.approx(loss)
    assert answers == written[:, len(encoder.opening) :].tolist()
    assert heard == [2, 1] and listener.heard is None


def test_the_base_is_taken_back_from_under_a_trained_head(load):
    model, ids = load(modules_to_save=["lm_head", "model.norm"]), torch.tensor([ROWS[0]])
    with model.disable_adapter():
        plain = model(ids).logits
    for name, weight in model.named_parameters():
        if "modules_to_save" in name:
            weight.data += 1
    assert torch.equal(without_adapter(model)(ids).logits, plain)
