"""What is planned and refused for each method, and for several GPUs."""

import json
import symtable
import zipfile

import pytest

from notebook_builder import Recipe, RecipeError, build, build_bundle, build_script, check
from notebook_builder.cli import main
from tests.support.cells import pip_arguments
from tests.support.samples import labelled, pairs, preferences, recipe_of, sums, write_rows

pytestmark = pytest.mark.usefixtures("offline")

BATCH, ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"
GRPO, VLLM = {"method": "grpo"}, {"method": "grpo", "generation.use_vllm": True, "hardware.gpu": "L4"}
TWO = {"hardware.gpu": "2xT4"}
FSDP = TWO | {"hardware.strategy": "fsdp"}


@pytest.mark.parametrize("method", ["sft", "dpo", "kto", "grpo", "rloo", "reward"])
def test_each_method_alone_gives_a_plan_that_fits_a_t4(method):
    plan = check(Recipe(method=method))
    assert not plan.errors
    assert plan.memory.fits


def test_a_method_brings_its_defaults_and_keeps_what_was_set():
    assert Recipe().override({"method": "dpo"}) == Recipe(method="dpo")
    assert Recipe(method="dpo").optimizer.learning_rate < Recipe().optimizer.learning_rate
    assert (
        Recipe(optimizer={"learning_rate": 7e-4}).override({"method": "dpo"}).optimizer.learning_rate == 7e-4
    )


@pytest.mark.parametrize(
    ("changes", "key", "code"),
    [
        ({"method": "kto", BATCH: 1}, BATCH, "batch_too_small"),
        (GRPO | {BATCH: 3, ACCUMULATION: 2}, "generation.num_generations", "groups_do_not_divide"),
        (GRPO | {"training.max_length": 200}, "generation.max_completion_length", "no_room_for_prompts"),
        ({"method": "dpo", "lora.bias": "all"}, "lora.bias", "biases_move_reference"),
        (
            VLLM | {"generation.vllm_tensor_parallel_size": 2},
            "generation.vllm_tensor_parallel_size",
            "vllm_groups_do_not_divide",
        ),
        (
            VLLM | {"generation.vllm_gpu_memory_utilization": 0.05},
            "generation.vllm_gpu_memory_utilization",
            "vllm_share_too_small",
        ),
        (VLLM | {"quantization.mode": "8bit"}, "generation.use_vllm", "vllm_8bit"),
        (TWO | {"hardware.num_gpus": 4}, "hardware.num_gpus", "kaggle_has_two_gpus"),
        (TWO | {"output.storage": "drive"}, "output.storage", "drive_needs_colab"),
        (TWO | {"hardware.split_batches": True, BATCH: 3}, "hardware.split_batches", "batch_not_divisible"),
        (
            TWO | {"method": "dpo", "hardware.dispatch_batches": True},
            "hardware.dispatch_batches",
            "unsupported_by_task",
        ),
        (FSDP | GRPO, "hardware.strategy", "unsupported_by_task"),
        (FSDP | {"quantization.mode": "8bit"}, "quantization.mode", "fsdp_conflict"),
        (FSDP | {"lora.use_dora": True}, "lora.use_dora", "fsdp_conflict"),
    ],
)
def test_a_refusal_names_its_cause_and_its_fix_mends_it(changes, key, code):
    recipe = recipe_of(changes)
    [error] = [error for error in check(recipe).errors if error.key == key]
    assert error.code == code
    assert key not in [error.key for error in check(recipe.override(error.fixes[0].changes)).errors]


@pytest.mark.parametrize(
    ("method", "rows", "suited"), [("sft", preferences(30), "dpo"), ("dpo", labelled(30), "kto")]
)
def test_data_for_another_method_offers_that_method(tmp_path, method, rows, suited):
    recipe = recipe_of({"method": method, "data.source": write_rows(tmp_path / "rows.jsonl", rows)})
    [error] = check(recipe).errors
    assert error.fixes[0].changes["method"] == suited
    assert not check(recipe.override(error.fixes[0].changes)).errors


def installed_by(notebook):
    [source] = [cell.source for cell in notebook.node.cells if cell.id == "install"]
    return [word.partition("==")[0] for word in pip_arguments(source)]


def test_vllm_is_marked_untested_and_installed_only_when_chosen():
    notebook = build(recipe_of(VLLM))
    assert any(problem.code == "vllm_untested" for problem in notebook.plan.problems)
    assert "vllm" in installed_by(notebook)
    assert "vllm" not in installed_by(build(recipe_of(GRPO)))


@pytest.mark.parametrize(("method", "rows"), [("sft", pairs), ("dpo", preferences), ("grpo", sums)])
def test_more_gpus_keep_the_effective_batch(tmp_path, method, rows):
    source = write_rows(tmp_path / "rows.jsonl", rows(2000))
    changes = {"method": method, "data.source": source, "training.packing": False, "hardware.gpu": "H100"}
    layouts = [{}, {"hardware.num_gpus": 2}, {"hardware.num_gpus": 4, "hardware.num_nodes": 2}]
    plans = [check(recipe_of(changes, layout)) for layout in layouts]
    assert len({(plan.step_size, plan.steps) for plan in plans}) == 1


def test_a_model_too_large_for_one_card_is_offered_a_split_that_fits():
    recipe = recipe_of({"model.id": "Qwen/Qwen3-8B", "quantization.mode": "none"})
    [offer] = [problem for problem in check(recipe).problems if problem.key == "hardware.strategy"]
    split = check(recipe.override(offer.fixes[0].changes))
    assert split.recipe.sharded and split.memory.fits and not split.errors


def globals_in(table):
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for inner in table.get_children():
        yield from globals_in(inner)


def test_several_machines_get_a_script_and_no_notebook():
    recipe = recipe_of({"hardware.gpu": "H100", "hardware.num_nodes": 2})
    with pytest.raises(RecipeError, match="one machine"):
        build(recipe)
    text = build_script(recipe).text
    assert "get_ipython" not in set(globals_in(symtable.symtable(text, "train.py", "exec")))


def test_the_command_line_writes_a_script_and_a_bundle(tmp_path):
    changes = {"data.source": write_rows(tmp_path / "rows.jsonl", pairs(30)), **TWO}
    words = [f"{key}={value}" for key, value in changes.items()]
    assert main(["build", *words, "-o", str(tmp_path / "train.py")]) == 0
    assert main(["build", str(tmp_path / "train.py"), "-o", str(tmp_path / "job.zip")]) == 0
    assert (tmp_path / "job.zip").read_bytes() == build_bundle(recipe_of(changes)).content
    with zipfile.ZipFile(tmp_path / "job.zip") as bundle:
        assert {"train.py", "requirements.txt", "accelerate.yaml", "README.md"} < set(bundle.namelist())
        assert "trl==" in bundle.read("requirements.txt").decode()


def test_a_long_run_on_kaggle_is_offered_storage_that_kaggle_has():
    recipe = recipe_of(TWO, {"data.max_rows": "all"})
    [warning] = [problem for problem in check(recipe).problems if problem.key == "output.storage"]
    assert warning.code == "checkpoints_not_kept"
    assert not check(recipe.override(warning.fixes[0].changes)).errors


def test_the_data_command_reads_rows_as_the_method_will(tmp_path, capsys):
    assert main(["data", write_rows(tmp_path / "rows.jsonl", sums(1)), "method=grpo"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "prompt": [{"role": "user", "content": "What is 0 + 1?"}],
        "answer": "1",
    }


def test_a_fix_that_turns_vllm_off_is_judged_without_its_share_of_the_memory():
    plan = check(
        recipe_of(VLLM, {"model.id": "Qwen/Qwen3-8B", "generation.vllm_gpu_memory_utilization": 0.85})
    )
    [problem] = [problem for problem in plan.problems if problem.code == "out_of_memory"]
    assert {"generation.use_vllm": False} in [fix.changes for fix in problem.fixes]


@pytest.mark.parametrize(("method", "offered"), [("sft", True), ("grpo", False)])
def test_fsdp_is_offered_only_to_a_task_that_can_use_it(method, offered):
    plan = check(recipe_of({"method": method, "model.id": "Qwen/Qwen3-8B", "quantization.mode": "none"}))
    assert any(problem.code == "fits_with_fsdp" for problem in plan.problems) == offered
