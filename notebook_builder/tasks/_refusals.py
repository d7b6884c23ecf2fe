"""Checks that a task lists for what it cannot use: options, modules and earlier adapters."""

from collections.abc import Iterator

from ..catalog.adapters import NEW_ADAPTER
from ..plan.checks.lora import SAVED, TARGETS, without_modules
from ..plan.checks.outputs import MERGE_ONLY
from ..plan.checks.scale import USE_DDP
from ..plan.draft import Draft
from ..plan.task import Check
from ..problems import UNSUPPORTED, error, reset
from ..recipe import OPTIONS, Fix, Problem, Recipe
from ..recipe.problems import quote

ADAPTER = "model.adapter"
ADAPTER_TYPES = {
    "CAUSAL_LM": "writing text",
    "SEQ_2_SEQ_LM": "an encoder-decoder model",
    "SEQ_CLS": "scoring answers",
    "FEATURE_EXTRACTION": "an embedding model",
    None: "a speech model",  # PEFT's types all pass input_ids, which Whisper does not take.
}
# Better than going back to the default.
FIXES = {"output.ollama": MERGE_ONLY, "hardware.strategy": USE_DDP}


def refuse(key: str, message: str, value: object = None) -> Check:
    """An error where the option has `value`, or without one, anything but its default."""

    def check(plan: Draft) -> Iterator[Problem]:
        given = plan.recipe.get(key)
        refused = given != OPTIONS[key].default if value is None else given == value
        if refused and plan.uses(key):
            yield error(UNSUPPORTED, key, message, FIXES.get(key) or reset(key))

    return check


def use_one_gpu(recipe: Recipe) -> Fix:
    one = {"hardware.num_gpus": 1, "hardware.num_nodes": 1}
    return Fix("Use one T4", {"hardware.gpu": "T4", **one}) if recipe.on_kaggle else Fix("Use one GPU", one)


def no_flash_attention(cause: str) -> Check:
    return refuse("model.attn_implementation", f"{cause}; auto takes sdpa.", "flash_attention_2")


def no_fsdp(cause: str) -> Check:
    return refuse("hardware.strategy", f"{cause}. With ddp, each GPU trains a whole copy.", "fsdp")


NO_DISPATCH = refuse(
    "hardware.dispatch_batches", "Handing out slices of a batch would part answers that this method compares."
)
NO_SPLIT = refuse(
    "hardware.split_batches", "TRL lays out this method's batches for each GPU, so they cannot be split."
)
MEDIA_REFUSALS = (
    *(
        refuse(f"model.{name}", "A model for images or audio needs its own tokenizer and template.")
        for name in ("chat_template", "tokenizer", "tokenizer_kwargs")
    ),
    refuse("training.packing", "Rows with images or audio cannot be packed.", True),
    refuse("data.train_on", "Images and audio are never trained on, only the answers to them.", "everything"),
    refuse(
        "hardware.dispatch_batches", "Each process decodes its own files, so batches cannot be handed out."
    ),
    refuse("output.ollama", "The export for Ollama holds text models only. Take the merged model."),
    no_flash_attention("FlashAttention is offered for text alone"),
    no_fsdp("FSDP is offered for text alone"),
)


def lacks_modules(message: str, *absent: str) -> Check:
    """For modules that the config promises, and that the task does not load or never calls. {} is the name."""

    def check(plan: Draft) -> Iterator[Problem]:
        for key in () if plan.adapter else (TARGETS, SAVED):
            names = plan.recipe.get(key)
            if wrong := [name for name in names if name in absent]:
                yield error(UNSUPPORTED, key, message.format(wrong[0]), without_modules(key, names, wrong))

    return check


def continues_adapters(*task_types: str | None) -> Check:
    """Of these PEFT task types, its own first."""

    def check(plan: Draft) -> Iterator[Problem]:
        if not plan.adapter or (made := plan.adapter.task_type) in (None, *task_types):
            return
        fixes = [NEW_ADAPTER]
        if made == "SEQ_CLS" and plan.recipe.applies("rewards.use"):
            use = [*(name for name in plan.recipe.rewards.use if name != "model"), "model"]
            changes = {ADAPTER: "", "rewards.use": use, "rewards.model_id": plan.adapter.id}
            fixes.insert(0, Fix("Use it as a reward", changes))
        made_for, wanted = ADAPTER_TYPES.get(made, quote(made)), ADAPTER_TYPES[task_types[0]]
        message = f"This adapter is for {made_for}, and this run needs one for {wanted}."
        yield error("adapter_for_other_task", ADAPTER, message, *fixes)

    return check


def _check_adapted_head(plan: Draft) -> Iterator[Problem]:
    if plan.adapter and "lm_head" in plan.lora.target_modules:
        message = (
            "TRL cannot train an adapter on lm_head. Merge this adapter, and train the merged model instead."
        )
        yield error("adapter_on_head", ADAPTER, message, NEW_ADAPTER)


CAUSAL_ADAPTERS = (continues_adapters("CAUSAL_LM"), _check_adapted_head)


def check_reference(plan: Draft) -> Iterator[Problem]:
    """For a task that may compare the model with how it started."""
    if not plan.step.reference:
        return
    if plan.lora.bias != "none":
        message = (
            f"{plan.recipe.method} compares the model with how it started, and trained biases would change "
            "both."
        )
        key, fixes = (ADAPTER, ()) if plan.adapter else ("lora.bias", (reset("lora.bias"),))
        yield error("biases_move_reference", key, message, *fixes)
