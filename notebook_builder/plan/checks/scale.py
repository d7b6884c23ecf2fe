"""Whether a plan can run on several processes, and as a notebook or a script."""

from collections.abc import Iterator

from ...catalog.gpus import look_up_gpu
from ...recipe import OPTIONS, Fix, Problem
from ..auto_values import choose_values
from ..plan import Plan
from .fixes import set_to_default

SHARING_KEYS = (
    "ddp_timeout",
    "ddp_find_unused_parameters",
    "dispatch_batches",
    "split_batches",
    "even_batches",
)
USE_DDP = Fix("Give each GPU a whole copy", {"hardware.strategy": "ddp"})
USE_HUB = Fix("Keep checkpoints on the Hub", {"output.storage": "hub"})
USE_DISK = Fix("Keep checkpoints on the machine's disk", {"output.storage": "runtime"})


def check_scale(plan: Plan) -> Iterator[Problem]:
    """What holds whichever file is built."""
    recipe = plan.recipe
    yield from _check_kaggle(plan)
    if recipe.processes == 1:
        for name in ("strategy", *SHARING_KEYS):
            if recipe.get(key := f"hardware.{name}") != OPTIONS[key].default:
                yield Problem(
                    "warning", key, "This has no effect with one GPU.", (set_to_default(key, by_name=True),)
                )
    else:
        if recipe.output.storage == "drive":
            place = "Kaggle" if recipe.hardware.gpu == "2xT4" else "a machine with several GPUs"
            message = f"Only Colab can mount Google Drive, and this run is for {place}."
            yield Problem("error", "output.storage", message, (USE_HUB, USE_DISK))
        yield from _check_batches(plan)
        yield from (Problem("notice", no.key, no.message) for no in check_notebook(plan))
    if recipe.sharded:
        yield from _check_sharding(plan)
    elif not plan.memory.fits:
        yield from _offer_sharding(plan)


def check_notebook(plan: Plan) -> Iterator[Problem]:
    """Why this plan can be a script but no notebook."""
    recipe, instead = plan.recipe, "Take the script or the bundle."
    if recipe.hardware.num_nodes > 1:
        message = f"A notebook runs on one machine, so none can be built for several. {instead}"
        yield Problem(
            "error", "hardware.num_nodes", message, (set_to_default("hardware.num_nodes", by_name=True),)
        )
    elif recipe.processes > 1 and plan.gpu.colab_type and plan.gpu.name != "2xT4":
        message = f"Colab gives a notebook one {plan.gpu.name}, so none can be built for several. {instead}"
        kaggle = Fix("Plan for Kaggle's two T4s", {"hardware.gpu": "2xT4", "hardware.num_gpus": "auto"})
        yield Problem(
            "error", "hardware.num_gpus", message, (kaggle, set_to_default("hardware.num_gpus", by_name=True))
        )


def check_script(plan: Plan) -> Iterator[Problem]:
    """Why this plan can be a notebook but no script or bundle."""
    if plan.recipe.output.storage == "drive":
        message = "Only a Colab notebook can mount Google Drive, and a script cannot."
        yield Problem("error", "output.storage", message, (USE_HUB, USE_DISK))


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
        yield Problem("error", key, "2xT4 is Kaggle's machine: there is one, and it has two GPUs.", fixes)
    for key in ("data.source", "data.eval_source"):
        if recipe.get(key).startswith("/content/"):
            message = (
                "This path is Colab's. On Kaggle, add the file as an input and name it under /kaggle/input."
            )
            yield Problem("error", key, message)


def _check_batches(plan: Plan) -> Iterator[Problem]:
    recipe, hardware, count = plan.recipe, plan.recipe.hardware, plan.recipe.processes
    batch_key = "training.per_device_train_batch_size"
    batch, packed = plan.value(batch_key), plan.decision.run.packing

    def refuse(name: str, message: str, *fixes: Fix) -> Problem:
        return Problem(
            "error", f"hardware.{name}", message, (*fixes, set_to_default(f"hardware.{name}", by_name=True))
        )

    if hardware.dispatch_batches:
        if reason := plan.task.unsupported.get("dispatch_batches"):
            yield refuse("dispatch_batches", reason)
        elif packed or (plan.provisional and recipe.training.packing == "auto"):
            message = "A packed batch is one long sequence, which cannot be handed out in slices."
            yield refuse("dispatch_batches", message, Fix("Turn off packing", {"training.packing": False}))
        elif not hardware.split_batches:
            message = (
                "Batches differ in length, so several cannot be joined and handed out. Split one instead."
            )
            yield refuse("dispatch_batches", message, Fix("Split batches", {"hardware.split_batches": True}))
    if hardware.split_batches:
        if reason := plan.task.unsupported.get("split_batches"):
            yield refuse("split_batches", reason)
        elif recipe.get(batch_key) == "auto" or batch % count:
            whole = batch * count if recipe.get(batch_key) == "auto" else batch + -batch % count
            message = f"Give a batch size that divides among the {count} GPUs, not {recipe.get(batch_key)}."
            fixes = (
                [Fix(f"Use batch {whole}", {batch_key: whole})] if whole <= 1024 else []
            )  # The option's bound.
            yield refuse("split_batches", message, *fixes)
        elif isinstance(size := recipe.training.per_device_eval_batch_size, int) and size % count:
            message = f"The evaluation batch of {size} does not divide among the {count} GPUs."
            yield refuse(
                "split_batches", message, set_to_default("training.per_device_eval_batch_size", by_name=True)
            )
    if not hardware.even_batches:
        yield from _check_uneven(plan, batch if hardware.split_batches else batch * count)
    if hardware.ddp_find_unused_parameters != "auto" and recipe.sharded:
        key = "hardware.ddp_find_unused_parameters"
        yield Problem("warning", key, "This has no effect with FSDP.", (set_to_default(key, by_name=True),))
    elif hardware.ddp_find_unused_parameters is True and recipe.training.activation_checkpointing_kwargs.get(
        "use_reentrant"
    ):
        message = "DDP cannot look for unused parameters under reentrant checkpointing."
        yield refuse(
            "ddp_find_unused_parameters",
            message,
            set_to_default("training.activation_checkpointing_kwargs", by_name=True),
        )


def _check_uneven(plan: Plan, together: int) -> Iterator[Problem]:
    """A process that is left without a last batch lets the others wait until the timeout."""
    key, rows = "hardware.even_batches", plan.data.selection.training_count
    counted = plan.data.lengths_are_final and not (plan.decision.run.packing or plan.workload.split)
    trainer_makes_batches = "split_batches" in plan.task.unsupported
    if rows is None or not counted or trainer_makes_batches:
        message = (
            "The batches cannot be counted here. The run stops at its start unless each GPU gets as many."
        )
        yield Problem("warning", key, message, (set_to_default(key, by_name=True),))
    elif rows % together:
        message = (
            f"{rows:,} rows do not divide into rounds of {together}, so one GPU would wait for a batch "
            "that another never gets."
        )
        yield Problem("error", key, message, (set_to_default(key, by_name=True),))


def _check_sharding(plan: Plan) -> Iterator[Problem]:
    for key, reason, fix in _obstacles_to_sharding(plan):
        yield Problem("error", key, reason, (fix, USE_DDP) if fix else (USE_DDP,))
    message = "With FSDP only losses are measured: generating would gather the whole model for every token."
    yield Problem("notice", "hardware.strategy", message)
    whole = choose_values(
        plan.task, plan.recipe.override(USE_DDP.changes), plan.model, plan.gpu, plan.workload
    )
    if whole.memory.fits and not plan.gpu.is_cpu:
        message = "The model also fits each GPU whole, which trains faster."
        yield Problem("notice", "hardware.strategy", message, (USE_DDP,))


def _obstacles_to_sharding(plan: Plan) -> Iterator[tuple[str, str, Fix | None]]:
    recipe, model, lora = plan.recipe, plan.model, plan.lora
    if reason := plan.task.unsupported.get("fsdp"):
        yield "model.id" if plan.task.model_kind else "method", reason, None
    if model.mxfp4:
        yield "model.id", "This model is unpacked from MXFP4 as it loads, which FSDP cannot follow.", None
    if (model.prequantized or recipe.quantization.mode) == "8bit":
        fix = None if model.prequantized else Fix("Quantize to 4 bits", {"quantization.mode": "4bit"})
        yield "quantization.mode", "FSDP cannot split 8-bit weights, which keep state of their own.", fix
    if lora.use_dora:
        reason = "DoRA reads whole weights as it starts, and with FSDP each GPU has a part."
        yield "lora.use_dora", reason, Fix("Turn off DoRA", {"lora.use_dora": False})
    if lora.rewrites_base:
        reason = "This start rewrites whole weights, and with FSDP each GPU has a part."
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
        changed = recipe.override(changes)
        memory = choose_values(
            plan.task, changed, plan.model, look_up_gpu(changed.hardware.gpu), plan.workload
        ).memory
        if memory.fits:
            message = f"Split over {cards} by FSDP, the run needs about {memory.peak_gib:.1f} GiB on each."
            yield Problem("notice", "hardware.strategy", message, (Fix(f"Split it over {cards}", changes),))
            return
