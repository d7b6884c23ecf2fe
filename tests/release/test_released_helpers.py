"""The first release's training helpers, called as its notebooks called them."""

import json
import subprocess
import sys
import zlib

import pytest
from notebook_builder.helpers.batching import fill_in, settle_batching
from notebook_builder.helpers.model_card import write_model_card
from notebook_builder.helpers.rows import ask_like, keep_good_rows
from notebook_builder.helpers.runs import Run, identify_run

from notebook_builder.helpers.tokens import RowEncoder, cut_sequences, encode_rows
from tests.support.samples import ROOT
from tests.support.tiny_models import make_tiny_model

ROWS = [
    {"messages": [{"role": "user", "content": f"Count {number}"}, {"role": "assistant", "content": "done"}]}
    for number in range(6)
]


def test_rows_are_checked_cut_and_batched(capsys):
    assert keep_good_rows(ROWS, {"it is empty": [7, 9]}) == ROWS
    assert "Left out 2 rows: it is empty." in capsys.readouterr().out
    assert ask_like(ROWS[0], "Hi") == [{"role": "user", "content": "Hi"}]
    long = [{"input_ids": [*range(10)], "labels": [*range(10)]}]
    assert [len(cut_sequences(long, 4, "Training", split)) for split in (False, True)] == [1, 3]
    names = "max_length per_device_train_batch_size gradient_accumulation_steps activation_checkpointing"
    settings = {**dict.fromkeys(names.split(), "auto"), "num_train_epochs": 7}
    room = {"plain": 4096, "checkpointed": 8192, "context": 2048}
    filled = fill_in(settings, settle_batching(settings, long * 50, [{"labels": [1] * 40}], room, False))
    assert (filled["max_length"], filled["num_train_epochs"]) == (48, 7)
    assert "auto" not in filled.values()


def test_a_folder_that_the_first_release_left_is_taken_up(tmp_path):
    identity = identify_run("m", {"lr": 1, "logging_steps": 5}, [{"ids": [1]}])
    assert identity == "bbf46f40ccec"
    for step in (2, 4, 500):
        (tmp_path / f"checkpoint-{step}").mkdir()
        (tmp_path / f"checkpoint-{step}/weights").write_bytes(b"torn" if step == 4 else b"whole")
    for step in (2, 4):
        seal = {
            "identity": identity,
            "checksums": {"weights": zlib.crc32(b"whole")},
            "progress": {"steps": step},
        }
        (tmp_path / f"checkpoint-{step}/progress.json").write_text(json.dumps(seal))
    (tmp_path / "run.json").write_text(json.dumps({"identity": identity, "before": {"loss": 2.0}}))

    assert Run(tmp_path, "another").newest_whole() == (None, None)
    run = Run(tmp_path, identity)
    assert run.newest_whole() == (tmp_path / "checkpoint-2", {"steps": 2})
    assert run.baseline(pytest.fail) == {"loss": 2.0, "samples": []}
    assert (tmp_path / "earlier/unknown/checkpoint-500/weights").exists(), "it may be the user's"


def test_what_needed_no_torch_still_needs_none():
    names = ["access", "batching", "hub_storage", "model_card", "rows", "runs", "runtime", "tokens"]
    code = "".join(f"from notebook_builder.helpers.{name} import *\n" for name in names)
    code += "import sys\nassert use_chatml and not sys.modules.keys() & {'torch', 'transformers'}"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_the_templates_tables_and_a_helpers_definitions():
    from notebook_builder.render.pasting import definitions_in
    from notebook_builder.render.view import TRAINERS

    assert TRAINERS["reward"] == (
        "RewardTrainer",
        "RewardConfig",
        "AutoModelForSequenceClassification",
        "SEQ_CLS",
        "chosen",
    )
    found = definitions_in("rows")
    assert found["hold_out"].source.startswith("def hold_out(")
    assert "require_fields" in found["keep_good_rows"].uses & found.keys()
    assert definitions_in("runs")["zlib"].is_import


@pytest.mark.model
def test_a_run_is_stopped_resumed_measured_and_written_down(tmp_path, capsys, monkeypatch):
    import torch
    from datasets import Dataset
    from notebook_builder.helpers.hardware import fit_in_memory, prepare_model, trainable_in_float32
    from notebook_builder.helpers.measuring import measure_model
    from notebook_builder.helpers.processes import open_together
    from notebook_builder.helpers.results import show_results, write_report
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
    from trl import SFTConfig, SFTTrainer

    from notebook_builder.helpers.training import train_and_save

    base, folder, dtype = make_tiny_model(tmp_path / "model", "qwen3"), tmp_path / "out", torch.float32
    tokenizer = AutoTokenizer.from_pretrained(base)
    encoder = RowEncoder(tokenizer)
    sequences = encode_rows(ROWS, encoder)

    def run_all(**options):
        set_seed(0)
        model = prepare_model(
            AutoModelForCausalLM.from_pretrained(base, dtype=dtype), tokenizer, encoder.stop_ids
        )
        run = open_together(lambda: Run(folder, identify_run(str(base), sequences)))
        before = run.baseline(lambda: measure_model(model, encoder, ROWS, sequences, dtype))
        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
        steps = {
            "max_steps": 4,
            "save_steps": 1,
            "logging_steps": 1,
            "eval_steps": 1,
            "eval_strategy": "steps",
        }
        config = SFTConfig(
            str(folder), use_cpu=True, bf16=False, learning_rate=0.01, pad_to_multiple_of=None, **steps
        )
        data = Dataset.from_list(sequences)
        with trainable_in_float32(model, dtype):
            trainer = SFTTrainer(
                model, config, train_dataset=data, eval_dataset=data, processing_class=tokenizer
            )
        fit_in_memory(trainer)
        progress = train_and_save(trainer, run, keep_best=True, patience=3, **options)
        return before, measure_model(model, encoder, ROWS, sequences, dtype), progress

    *_, stopped = run_all(time_limit_minutes=1e-9)
    assert (stopped["steps"], stopped["finished"], stopped["resumed_from_step"]) == (1, False, None)
    saved = []
    before, after, progress = run_all(after_save=lambda checkpoint: saved.append(checkpoint.name))
    assert (progress["steps"], progress["finished"], progress["resumed_from_step"]) == (4, True, 1)
    assert progress["tokens"] == 4 * sum(len(sequence["labels"]) for sequence in sequences)
    assert saved == ["checkpoint-2", "checkpoint-3", "checkpoint-4"]
    assert sorted(path.name for path in folder.glob("checkpoint-*")) == saved[1:]
    assert list(after) == ["loss", "exact_match", "stop_rate", "samples", "answered"]
    assert after["loss"] < before["loss"]
    assert run_all(after_save=pytest.fail)[1] == after, "a finished run is loaded, not trained"

    report = write_report(folder, before, after, progress)
    assert json.loads((folder / "report.json").read_text()) == report
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # With it, the table is HTML.
    show_results(report, before, after)
    assert f"{after['loss']:.3f}" in capsys.readouterr().out.partition("Held-out loss")[2]
    about = {"base_model": str(base), "revision": "main", "datasets": [], "rows": 6, "method": "sft"}
    write_model_card(folder, "adapter", {**about, "loader": "AutoModelForCausalLM"}, {}, report, None)
    assert "for 4 steps on 6 rows" in (folder / "adapter/README.md").read_text()


def test_released_helpers_can_still_be_pasted():
    from notebook_builder.render.pasting import helpers_among, paste_helpers

    names = helpers_among(["count_held_out", "keep_good_rows", "print"])
    assert names == {"count_held_out", "keep_good_rows"}
    exec(paste_helpers(names), pasted := {})
    assert pasted["count_held_out"](50) == 5
    assert pasted["keep_good_rows"](ROWS, {}) == ROWS
