"""Supervised fine-tuning of an encoder-decoder model of the T5 family."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.tokens.encoders import Seq2SeqEncoder

from ..catalog.architecture import Architecture
from ..data.encoding import Encoded, Encoding, TaskEncoder
from ..data.records import DataNeeds, Shape, about_rows, list_numbers
from ..data.report import DataFacts
from ..data.template_checks import rows_with_reasoning
from ..data.tokenizer import LightTokenizer
from ..plan.memory.activations import FP32
from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.encoder_decoder import encoder_decoder_generation_bytes, encoder_decoder_peaks
from ..plan.memory.run_shape import Peaks, RunShape, TaskCost
from ..plan.task import Task
from ..plan.workload import Workload
from ..problems import warning
from ..recipe import Problem, Recipe
from ._answer_checks import ANSWER_CHECKS
from ._length_checks import check_cuts, check_left_out
from ._refusals import continues_adapters, lacks_modules, no_flash_attention, no_fsdp, refuse
from ._shape_checks import check_shape
from ._workloads import rows_with_answers

T5_WORDS = 32128


def _make_encoder(
    tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None
) -> Seq2SeqEncoder | None:
    return Seq2SeqEncoder(tokenizer, encoding.train_on) if shape == "messages" else None


def _check_rows(encoded: Encoded) -> Iterator[Problem]:
    lengths, unit = encoded.lengths, encoded.source.unit
    yield from check_left_out(encoded)
    if reasoned := rows_with_reasoning(encoded.source)[0]:
        message = about_rows(encoded.source, reasoned, "reasoning")
        message = f"{message} This model has no place for it, so it is not trained."
        yield warning("reasoning_not_trained", "data.source", message, rows=reasoned)
    if lengths.unknown:
        characters = " ".join(list(dict.fromkeys("".join(lengths.unknown.values())))[:12])
        message = (
            f"This model's vocabulary lacks {characters}, as in {list_numbers(list(lengths.unknown), unit)}. "
            "It reads them as <unk> and can never write them. Replace them, or choose another model."
        )
        yield warning("characters_not_in_vocabulary", "data.source", message, rows=list(lengths.unknown))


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


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    return replace(rows_with_answers(data, recipe), rate_scale=2)


TASK = Task(
    name="seq2seq",
    method="sft",
    config="Seq2SeqTrainingArguments",
    needs=DataNeeds(("messages",)),
    encoder=TaskEncoder(_make_encoder, _check_rows),
    fixed={"model.enable_thinking": False},
    workload=_workload,
    cost=TaskCost(_peaks, _sample_bytes),
    checks=(
        check_shape,
        check_cuts,
        refuse("training.packing", "T5's encoder would let packed rows see each other.", True),
        refuse("data.train_on", "Only what T5's decoder writes can be trained.", "everything"),
        refuse("model.chat_template", "T5 has no tokens for a chat template.", "chatml"),
        refuse("model.padding_side", "T5's answers must be padded on the right.", "left"),
        no_flash_attention("FlashAttention cannot add T5's position bias to its scores"),
        no_fsdp("FSDP is offered for decoder-only models, and this is an encoder-decoder"),
        lacks_modules("T5 never calls {}, so training it would do nothing. Name embed_tokens.", "shared"),
        continues_adapters("SEQ_2_SEQ_LM"),
        *ANSWER_CHECKS,
    ),
    preview_note="The encoder reads the context, and the decoder writes the rest.",
)
