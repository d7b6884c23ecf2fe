"""Supervised fine-tuning of an encoder-decoder model of the T5 family."""

from collections.abc import Iterator

from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE
from lora_kit.tokens.encoders import Seq2SeqEncoder

from ..catalog.architecture import Architecture
from ..catalog.model_facts import ModelFacts
from ..data.encoding import Encoded, Encoding, TaskEncoder
from ..data.records import Shape, about_rows, list_numbers
from ..data.template_checks import rows_with_reasoning
from ..data.tokenizer import LightTokenizer
from ..plan.checks.fixes import set_to_default
from ..plan.checks.options import NO_RNG_STATE
from ..plan.memory.activations import FP32
from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.encoder_decoder import encoder_decoder_generation_bytes, encoder_decoder_peaks
from ..plan.memory.run_shape import Peaks, RunShape, TaskCost
from ..plan.plan import Plan
from ..recipe import Problem
from ..task import Task
from ._text import ANSWER_CHECKS, rows_with_answers, supervised_step

MODEL_KIND = "an encoder-decoder model"
T5_WORDS = 32128


def _claims(model: ModelFacts) -> bool:
    return model.seq2seq


def _make_encoder(
    tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None
) -> Seq2SeqEncoder | None:
    return Seq2SeqEncoder(tokenizer, encoding.train_on) if shape == "messages" else None


def _check_rows(encoded: Encoded) -> Iterator[Problem]:
    lengths, unit = encoded.lengths, encoded.source.unit
    for reason, numbers in (lengths.lost | lengths.refused).items():
        message = f"Left out of training, because {reason}: {lengths.name_rows(numbers, unit)}."
        yield Problem("warning" if lengths.sequences else "error", "data.source", message)
    if reasoned := rows_with_reasoning(encoded.source)[0]:
        message = about_rows(encoded.source, reasoned, "reasoning")
        yield Problem(
            "warning", "data.source", f"{message} This model has no place for it, so it is not trained."
        )
    if lengths.unknown:
        characters = " ".join(list(dict.fromkeys("".join(lengths.unknown.values())))[:12])
        message = (
            f"This model's vocabulary lacks {characters}, as in {list_numbers(list(lengths.unknown), unit)}. "
            "It reads them as <unk> and can never write them. Replace them, or choose another model."
        )
        yield Problem("warning", "data.source", message)


def _peaks(shape: Architecture, run: RunShape) -> Peaks:
    # A model whose config could not be read has the shape of a decoder of its size.
    peaks = encoder_decoder_peaks(shape, run) if shape.encoder_depth else decoder_peaks(shape, run)
    if shape.modelled:
        return peaks
    whole_logits = run.batch_size * run.length * max(shape.vocab_size, T5_WORDS) * 3 * FP32
    return peaks._replace(loss=whole_logits)


def _sample_bytes(shape: Architecture, run: RunShape) -> float:
    if shape.encoder_depth:
        return encoder_decoder_generation_bytes(shape, run)
    return decoder_sample_bytes(shape, run)


def _check_options(plan: Plan) -> Iterator[Problem]:
    for key, refused, cause in (
        ("training.packing", True, "its encoder would let packed rows see each other"),
        ("data.train_on", "everything", "only what its decoder writes can be trained"),
        ("model.chat_template", "chatml", "it has no tokens for a chat template"),
        ("model.padding_side", "left", "its answers must be padded on the right"),
    ):
        if plan.recipe.get(key) == refused:
            yield Problem("error", key, f"{plan.model.id} is {MODEL_KIND}: {cause}.", (set_to_default(key),))


TASK = Task(
    name="seq2seq",
    method="sft",
    claims=_claims,
    model_kind=MODEL_KIND,
    loader="AutoModelForSeq2SeqLM",
    adapter_type="SEQ_2_SEQ_LM",
    trainer="Seq2SeqTrainer",
    config="Seq2SeqTrainingArguments",
    template="tasks/seq2seq.jinja",
    metrics=(LOSS, EXACT_MATCH, STOP_RATE),
    shapes=("messages",),
    encoder=TaskEncoder(_make_encoder, _check_rows),
    cost=TaskCost(_peaks, _sample_bytes),
    thinks=False,
    workload=rows_with_answers,
    step=supervised_step,
    rate_scale=2,
    checks=(_check_options,),
    last_checks=ANSWER_CHECKS,
    unsupported={
        "checkpointing_without_rng_state": NO_RNG_STATE,  # T5 has dropout of its own.
        "flash_attention_2": "FlashAttention cannot add T5's position bias to its scores; auto takes sdpa.",
        "fsdp": "FSDP is offered for decoder-only models, and this is an encoder-decoder.",
    },
    refused_shapes={"text": "it needs a prompt and an answer, not plain text"},
    absent_modules={"shared": "T5 never calls shared, so training it would do nothing. Name embed_tokens."},
    preview_note="The encoder reads the context, and the decoder writes the rest.",
)
