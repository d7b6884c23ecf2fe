"""Whether a plan can run on several processes, and as a notebook or a script."""

from collections.abc import Iterator
from dataclasses import replace

from ...problems import UNSUPPORTED, error, notice, reset, warning
from ...recipe import OPTIONS, Fix, Problem
from ..draft import SHARING_KEYS
from ..plan import Plan
from .fit import replan

CHECKPOINTING = "training.activation_checkpointing_kwargs"
MAX_BATCH = 1024  # The option's bound.
USE_DDP = Fix("Give each GPU a whole copy", {"hardware.strategy": "ddp"})
USE_HUB = Fix("Keep checkpoints on the Hub", {"output.storage": "hub"})
USE_DISK = Fix("Keep checkpoints on the machine's disk", {"output.storage": "runtime"})


def check_scale(plan: Plan) -> Iterator[Problem]:
    """What holds whichever file is built."""
    recipe = plan.recipe
    yield from _check_kaggle(plan)
    if recipe.processes == 1:
        for key in SHARING_KEYS:
            if recipe.get(key) != OPTIONS[key].default:
                yield warning("no_effect", key, "This has no effect with one GPU.", reset(key, by_name=True))
    else:
        if recipe.output.storage == "drive":
            place = "Kaggle" if recipe.hardware.gpu == "2xT4" else "a machine with several GPUs"
            message = f"Only Colab can mount Google Drive, and this run is for {place}."
            yield error("drive_needs_colab", "output.storage", message, USE_HUB, USE_DISK)
        yield from _check_batches(plan)
        yield from (replace(each, level="notice", fixes=()) for each in check_notebook(plan))
    if recipe.sharded:
        yield from _check_sharding(plan)
    elif not plan.memory.fits:
        yield from _offer_sharding(plan)


def check_notebook(plan: Plan) -> Iterator[Problem]:
    """Why this plan can be a script but no notebook."""
    recipe, instead = plan.recipe, "Take the script or the bundle."
    if recipe.hardware.num_nodes > 1:
        message = f"A notebook runs on one machine, so none can be built for several. {instead}"
        fix = reset("hardware.num_nodes", by_name=True)
        yield error("notebook_on_one_machine", "hardware.num_nodes", message, fix)
    elif recipe.processes > 1 and plan.gpu.colab_type and plan.gpu.name != "2xT4":
        message = f"Colab gives a notebook one {plan.gpu.name}, so none can be built for several. {instead}"
        kaggle = Fix("Plan for Kaggle's two T4s", {"hardware.gpu": "2xT4", "hardware.num_gpus": "auto"})
        fix = reset("hardware.num_gpus", by_name=True)
        yield error("colab_has_one_gpu", "hardware.num_gpus", message, kaggle, fix)


def check_script(plan: Plan) -> Iterator[Problem]:
    """Why this plan can be a notebook but no script or bundle."""
    if plan.recipe.output.storage == "drive":
        message = "Only a Colab notebook can mount Google Drive, and a script cannot."
        yield error("drive_needs_notebook", "output.storage", message, USE_HUB, USE_DISK)


def _check_kaggle(plan: Plan) -> Iterator[Problem]:
    recipe = plan.recipe
    if recipe.hardware.gpu != "2xT4":
        return
    if (recipe.gpus_per_node, recipe.hardware.num_nodes) != (2, 1):
        key = "hardware.num_gpus" if recipe.gpus_per_node != 2 else "hardware.num_nodes"
        counts = {"hardware.num_gpus": recipe.gpus_per_node, "hardware.gpu": "T4"}
        fixes = (
            Fix("Use Kaggle's two", {"hardware.num_gpus": "auto", "hardware.num_nodes": 1}),
            Fix("Plan for that many T4s", counts),
        )
        message = "2xT4 is Kaggle's machine: there is one, and it has two GPUs."
        yield error("kaggle_has_two_gpus", key, message, *fixes)
    for key in ("data.source", "data.eval_source"):
        if recipe.get(key).startswith("/content/"):
            message = (
                "This path is Colab's. On Kaggle, add the file as an input and name it under /kaggle/input."
            )
            yield error("colab_path_on_kaggle", key, message)


def _check_batches(plan: Plan) -> Iterator[Problem]:
    recipe, hardware, count = plan.recipe, plan.recipe.hardware, plan.recipe.processes
    batch_key = "training.per_device_train_batch_size"
    batch, packed = plan.value(batch_key), plan.decision.run.packing

    def refuse(code: str, name: str, message: str, *fixes: Fix) -> Problem:
        return error(code, f"hardware.{name}", message, *fixes, reset(f"hardware.{name}", by_name=True))

    if hardware.dispatch_batches:
        if packed or (plan.provisional and recipe.training.packing == "auto"):
            message = "A packed batch is one long sequence, which cannot be handed out in slices."
            fix = Fix("Turn off packing", {"training.packing": False})
            yield refuse("dispatch_packed", "dispatch_batches", message, fix)
        elif not hardware.split_batches:
            message = (
                "Batches differ in length, so several cannot be joined and handed out. Split one instead."
            )
            fix = Fix("Split batches", {"hardware.split_batches": True})
            yield refuse("dispatch_needs_split", "dispatch_batches", message, fix)
    if hardware.split_batches:
        if recipe.get(batch_key) == "auto" or batch % count:
            whole = batch * count if recipe.get(batch_key) == "auto" else batch + -batch % count
            message = f"Give a batch size that divides among the {count} GPUs, not {recipe.get(batch_key)}."
            fixes = [Fix(f"Use batch {whole}", {batch_key: whole})] if whole <= MAX_BATCH else []
            yield refuse("batch_not_divisible", "split_batches", message, *fixes)
        elif isinstance(size := recipe.training.per_device_eval_batch_size, int) and size % count:
            message = f"The evaluation batch of {size} does not divide among the {count} GPUs."
            fix = reset("training.per_device_eval_batch_size", by_name=True)
            yield refuse("batch_not_divisible", "split_batches", message, fix)
    if not hardware.even_batches:
        yield from _check_uneven(plan, batch if hardware.split_batches else batch * count)
    if hardware.ddp_find_unused_parameters != "auto" and recipe.sharded:
        key = "hardware.ddp_find_unused_parameters"
        yield warning("no_effect", key, "This has no effect with FSDP.", reset(key, by_name=True))
    elif hardware.ddp_find_unused_parameters is True and recipe.get(CHECKPOINTING).get("use_reentrant"):
        message = "DDP cannot look for unused parameters under reentrant checkpointing."
        fix = reset(CHECKPOINTING, by_name=True)
        yield refuse("unused_parameters_reentrant", "ddp_find_unused_parameters", message, fix)


def _check_uneven(plan: Plan, together: int) -> Iterator[Problem]:
    """A process that is left without a last batch lets the others wait until the timeout."""
    key, rows = "hardware.even_batches", plan.data.selection.training_count
    counted = plan.data.lengths_are_final and not (plan.decision.run.packing or plan.workload.split)
    trainer_makes_batches = plan.step.rollouts or plan.step.least_batch > 1
    if rows is None or not counted or trainer_makes_batches:
        message = (
            "The batches cannot be counted here. The run stops at its start unless each GPU gets as many."
        )
        yield warning("batches_not_counted", key, message, reset(key, by_name=True))
    elif rows % together:
        message = (
            f"{rows:,} rows do not divide into rounds of {together}, so one GPU would wait for a batch "
            "that another never gets."
        )
        yield error("uneven_batches", key, message, reset(key, by_name=True))


def _check_sharding(plan: Plan) -> Iterator[Problem]:
    for key, reason, fix in _obstacles_to_sharding(plan):
        yield error("fsdp_conflict", key, reason, *filter(None, (fix, USE_DDP)))
    message = "With FSDP only losses are measured: generating would gather the whole model for every token."
    yield notice("fsdp_measures_loss_only", "hardware.strategy", message)
    if replan(plan, USE_DDP).memory.fits and not plan.gpu.is_cpu:
        message = "The model also fits each GPU whole, which trains faster."
        yield notice("fits_without_fsdp", "hardware.strategy", message, USE_DDP)


def _obstacles_to_sharding(plan: Plan) -> Iterator[tuple[str, str, Fix | None]]:
    recipe, model, lora = plan.recipe, plan.model, plan.lora
    if model.mxfp4:
        yield "model.id", "This model is unpacked from MXFP4 as it loads, which FSDP cannot follow.", None
    if (model.prequantized or recipe.quantization.mode) == "8bit":
        fix = None if model.prequantized else Fix("Quantize to 4 bits", {"quantization.mode": "4bit"})
        yield "quantization.mode", "FSDP cannot split 8-bit weights, which keep state of their own.", fix
    if lora.use_dora:
        reason = "DoRA reads whole weights as it starts, and with FSDP each GPU has a part."
        yield "lora.use_dora", reason, Fix("Turn off DoRA", {"lora.use_dora": False})
    if lora.rewrites_base:
        reason = "This initialisation rewrites whole weights, and with FSDP each GPU has a part."
        yield "lora.init_lora_weights", reason, Fix("Start as usual", {"lora.init_lora_weights": "default"})
    outside = ("embed_tokens", "lm_head", "score")
    if inside := [name for name in lora.modules_to_save if not name.endswith((*outside, "norm"))]:
        reason = f"With FSDP only embeddings, heads and norms can be trained in full, not {inside[0]}."
        yield "lora.modules_to_save", reason, Fix("Train no modules in full", {"lora.modules_to_save": []})
    if recipe.training.torch_compile:
        reason = "A model that FSDP has split is not compiled."
        yield "training.torch_compile", reason, Fix("Do not compile", {"training.torch_compile": False})


def _offer_sharding(plan: Plan) -> Iterator[Problem]:
    """The fewest cards of this kind that hold the run between them."""
    recipe = plan.recipe
    if any(_obstacles_to_sharding(plan)):
        return
    tries: list[tuple[str, dict[str, object]]] = []
    if recipe.processes > 1:
        tries.append((f"the {recipe.processes} GPUs", {}))
    elif recipe.hardware.gpu == "T4":
        tries.append(("Kaggle's two T4s", {"hardware.gpu": "2xT4", "hardware.num_gpus": "auto"}))
    if recipe.hardware.gpu != "2xT4":
        tries += [(f"{n} GPUs", {"hardware.num_gpus": n}) for n in (2, 4, 8) if n > recipe.gpus_per_node]
    for cards, changes in tries:
        changes = changes | {"hardware.strategy": "fsdp"}
        changes |= USE_HUB.changes if recipe.output.storage == "drive" else {}
        fix = Fix(f"Split it over {cards}", changes)
        if (memory := replan(plan, fix).memory).fits and not _task_refuses_fsdp(plan, fix):
            message = f"Split over {cards} by FSDP, the run needs about {memory.peak_gib:.1f} GiB on each."
            yield notice("fits_with_fsdp", "hardware.strategy", message, fix)
            return


def _task_refuses_fsdp(plan: Plan, fix: Fix) -> bool:
    sharded = replace(plan, recipe=plan.recipe.override(fix.changes))
    problems = (problem for check in plan.task.checks for problem in check(sharded))
    return any(problem.code == UNSUPPORTED and problem.key == "hardware.strategy" for problem in problems)
