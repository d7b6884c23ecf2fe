"""Supervised fine-tuning of a decoder, on chats or plain text."""

from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE

from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.run_shape import TaskCost
from ..task import Task
from ._text import (
    ANSWER_CHECKS,
    CHAT_ENCODER,
    LAYER_SPEEDUPS,
    NO_ADAPTER_ON_HEAD,
    rows_with_answers,
    supervised_step,
)

TASK = Task(
    name="sft",
    method="sft",
    trainer="SFTTrainer",
    config="SFTConfig",
    template="tasks/sft.jinja",
    metrics=(LOSS, EXACT_MATCH, STOP_RATE),
    shapes=("messages", "text"),
    encoder=CHAT_ENCODER,
    cost=TaskCost(decoder_peaks, decoder_sample_bytes),
    workload=rows_with_answers,
    step=supervised_step,
    packs=True,
    speedups=("shared_prefixes", "row_attention", *LAYER_SPEEDUPS),
    last_checks=ANSWER_CHECKS,
    unsupported={"adapter_on_head": NO_ADAPTER_ON_HEAD},
    dataset_uses=("sft",),
)
