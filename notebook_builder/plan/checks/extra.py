"""Checks `extra` against the fields that the method's config really has."""

from collections.abc import Iterator

from ...catalog.trainer_fields import Field, config_classes, trainer_fields
from ...recipe import OPTIONS, Fix, Problem
from ...recipe.migrate import OLD_KEYS
from ...recipe.problems import quote
from ..plan import Plan
from .entries import Entries

# Fields, today's or removed, that an option of another name or place stands for.
SET_BY = {
    **{name: key for name, key in OLD_KEYS.items() if key != "extra"},
    **{name: f"output.{name}" for name in ("output_dir", "push_to_hub", "hub_model_id", "hub_private_repo")},
    **{name: f"output.{name}" for name in ("report_to", "project", "logging_dir")},
    **dict.fromkeys(("bf16", "fp16", "bf16_full_eval", "fp16_full_eval"), "training.mixed_precision"),
    **dict.fromkeys(("eval_strategy", "evaluation_strategy"), "training.eval_strategy"),
    **dict.fromkeys(("fsdp", "fsdp_config", "deepspeed", "parallelism_config"), "hardware.strategy"),
    **dict.fromkeys(("completion_only_loss", "assistant_only_loss"), "data.train_on"),
    **dict.fromkeys(("eos_token", "chat_template_path"), "model.tokenizer_kwargs"),
    **dict.fromkeys(("vllm_server_host", "vllm_server_port"), "generation.vllm_server_base_url"),
    "seed": "data.seed",
    "model_init_kwargs": "model.model_init_kwargs",
    "pad_token": "model.pad_token",
    "chat_template_kwargs": "model.enable_thinking",
    "logging_nan_inf_filter": "logging.logging_nan_inf_filter",
    "include_tokens_per_second": "logging.include_num_input_tokens_seen",
    "dispatch_batches": "hardware.dispatch_batches",
    "split_batches": "hardware.split_batches",
}
REFUSED = {
    name: reason
    for names, reason in {
        "use_cpu no_cuda local_rank": "the notebook uses the device that it finds",
        "accelerator_config": "use hardware.dispatch_batches, split_batches and even_batches",
        "reward_weights": "each reward has a weight of its own under rewards",
        "trust_remote_code": "it loads code from elsewhere, which the notebook never runs",
        "save_total_limit resume_from_checkpoint overwrite_output_dir save_safetensors enable_jit_checkpoint "
        "restore_callback_states_from_checkpoint save_on_each_node": (
            "the notebook keeps the two newest checkpoints, and resumes by itself"
        ),
        "metric_for_best_model greater_is_better": "training.keep_best goes by the held-out loss or reward",
        "hub_strategy hub_always_push hub_revision": "the notebook uploads by itself; see output.storage",
        "log_completions_hub_repo": "it would upload your prompts, and the notebook never uploads rows",
        "auto_find_batch_size": "the notebook tries the worst batch first, and steps down by itself",
        "do_train do_eval do_predict": "the trainer does not read it",
        "use_liger_kernel liger_kernel_config": "Liger is not installed, and TRL's own loss saves that memory",
        "sync_ref_model ref_model_mixup_alpha ref_model_sync_steps": "TRL cannot move an adapter's reference",
        "dataloader_drop_last": "it drops held-out rows too, and can leave none to measure",
        "cast_lm_head_to_fp32": "TRL fails on it when a model with tied embeddings has an adapter",
        "use_transformers_continuous_batching transformers_continuous_batching_config": (
            "TRL then casts the adapter to 16 bits, where float16 training needs it in 32"
        ),
        "max_prompt_length": "TRL no longer has it; training.max_length holds prompt and answer",
        "use_transformers_paged vllm_importance_sampling_cap": "TRL has deprecated it",
        "dataset_text_field dataset_kwargs truncation_mode packing_strategy padding_free eval_packing "
        "remove_unused_columns label_names length_column_name train_sampling_strategy group_by_length "
        "sortish_sampler shuffle_dataset pad_to_multiple_of": (
            "the notebook tokenizes, cuts, orders and batches the rows itself, as the preview shows"
        ),
        "predict_with_generate generation_max_length generation_num_beams generation_config": (
            "the notebook generates by itself, before and after training"
        ),
    }.items()
    for name in names.split()
}
# What the libraries find wrong only once training has begun, or never.
CHOICES = {
    "GRPOConfig.loss_type": "grpo dapo bnpo dr_grpo cispo sapo luspo vespo",
    "importance_sampling_level": "token sequence",
    "multi_objective_aggregation": "sum_then_normalize normalize_then_sum",
    "scale_rewards": "group batch none",
    "f_divergence_type": "reverse_kl forward_kl js_divergence alpha_divergence",
    "vllm_model_impl": "vllm transformers",
    "vllm_importance_sampling_mode": "token_truncate token_mask sequence_truncate sequence_mask",
    "torch_compile_mode": "default reduce-overhead max-autotune max-autotune-no-cudagraphs",
    "debug": "underflow_overflow",
}
SHARES = ("top_p", "min_p", "label_smoothing_factor", "ld_alpha", "top_entropy_quantile")
COUNTS = ("steps_per_generation", "generation_batch_size", "num_generations_eval", "dataset_num_proc")


def check_extra(plan: Plan) -> Iterator[Problem]:
    entries = Entries(plan.recipe, "extra")
    problems = [problem for name in entries.values if (problem := _check_entry(plan, entries, name))]
    yield from problems or (*_conflicts(plan, entries), *_generation_batch(plan, entries))


def _check_entry(plan: Plan, entries: Entries, name: str) -> Problem | None:
    config_class, fields = plan.task.config, trainer_fields(plan.task.config)
    if name in REFUSED:
        return entries.forbid(name, REFUSED[name])
    if (option := _option_for(name, plan.recipe.method)) and (name in fields or name in SET_BY):
        return entries.belongs_to(name, option)
    if name in fields:
        field = _narrowed(name, fields[name], config_class)
        return None if field.takes(entries.values[name]) else entries.wrong_value(name, field)
    message = f"{config_class} has no field {quote(name)}."
    if owners := " and ".join(other for other in config_classes() if name in trainer_fields(other)):
        return entries.refuse(name, f"{message} It belongs to {owners}.", code="entry_of_other_trainer")
    return entries.unknown(name, message, fields)


def _option_for(name: str, method: str) -> str | None:
    for key, option in OPTIONS.items():
        if option.name == name and option.passes_to == "trainer" and method in (option.methods or [method]):
            return key
    return SET_BY.get(name)


def _narrowed(name: str, field: Field, config_class: str) -> Field:
    choices = CHOICES.get(f"{config_class}.{name}") or CHOICES.get(name, "")
    kinds = ("dict",) if "dict" in field.kinds else field.kinds  # Its text form is JSON, for command lines.
    low = 1 if name in (*COUNTS, "eval_accumulation_steps") else 0
    return Field(kinds, tuple(choices.split()) or field.choices, low, 1 if name in SHARES else None)


def _conflicts(plan: Plan, entries: Entries) -> Iterator[Problem]:
    recipe, given = plan.recipe, entries.values
    for name in ("dataloader_persistent_workers", "dataloader_multiprocessing_context"):
        if given.get(name) and not recipe.training.dataloader_num_workers:
            fix = Fix("Use two workers", {"training.dataloader_num_workers": 2})
            yield entries.refuse(name, f"{name} needs loader workers, and there are none.", fix)
    for name in ("torch_compile_backend", "torch_compile_mode"):
        if given.get(name) and not recipe.training.torch_compile:
            fix = Fix("Compile", {"training.torch_compile": True})
            yield entries.refuse(name, f"{name} turns compiling on, and training.torch_compile is off.", fix)
    if given.get("tf32") and recipe.hardware.gpu in ("T4", "2xT4", "cpu"):
        yield entries.refuse("tf32", "tf32 needs an L4 or a newer GPU.")
    if given.get("activation_offloading") and plan.gpu.is_cpu:
        yield entries.refuse("activation_offloading", "activation_offloading needs a GPU to offload from.")
    if (answers := given.get("num_generations_eval")) and plan.eval_strategy != "no":
        size = recipe.training.per_device_eval_batch_size
        size = plan.value("training.per_device_train_batch_size") if size == "auto" else size
        if size * recipe.processes % answers:
            message = f"num_generations_eval must divide the evaluation batch of {size * recipe.processes}."
            yield entries.refuse("num_generations_eval", message)
    if given.get("optim_args") and recipe.applies("optimizer.sgd_momentum") and recipe.optimizer.sgd_momentum:
        yield entries.refuse("optim_args", "optimizer.sgd_momentum sets optim_args too. Keep one of the two.")
    if given.get("eval_on_start") and (plan.data.selection.held_out == 0 or not plan.evaluations.value):
        yield entries.refuse("eval_on_start", "eval_on_start needs evaluation during training, which is off.")
    weights, losses = given.get("loss_weights"), recipe.preference.loss_type
    if weights is not None and len(weights) != len(losses):
        yield entries.refuse("loss_weights", f"loss_weights needs a number for each of {', '.join(losses)}.")
    if (span := given.get("reward_clip_range")) is not None and (len(span) != 2 or span[0] >= span[1]):
        yield entries.refuse("reward_clip_range", "reward_clip_range needs two numbers, the lower one first.")
    if given.get("repetition_penalty") == 0:
        yield entries.refuse("repetition_penalty", "repetition_penalty must be above 0; 1 is none.")


def _generation_batch(plan: Plan, entries: Entries) -> Iterator[Problem]:
    size, steps = (entries.values.get(name) for name in ("generation_batch_size", "steps_per_generation"))
    if not (size or steps):
        return
    name = "generation_batch_size" if size else "steps_per_generation"
    answers = plan.recipe.generation.num_generations
    batch = plan.value("training.per_device_train_batch_size") * plan.recipe.processes
    if size and steps:
        yield entries.refuse(name, "Give generation_batch_size or steps_per_generation, not both.")
    elif (size := size or steps * batch) % batch or size % answers:
        message = (
            f"{name} makes {size:,} answers at a time, which must divide by the batch of {batch} "
            f"and by the {answers} answers a prompt."
        )
        yield entries.refuse(name, message)
