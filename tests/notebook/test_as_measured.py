"""The saved model answers as the measured one did, and the notebook follows the model that it has."""

import json
import shutil
from pathlib import Path

import gguf
import pytest

from tests.support.kernel import CellError
from tests.support.samples import things, write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.model

SAMPLES = {"do_sample": True, "temperature": 5.0, "top_k": 500, "top_p": 0.99, "repetition_penalty": 3.0}


def copy_with(model, folder, name, changes):
    file = Path(shutil.copytree(model, folder), name)
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return str(folder)


def test_every_export_of_a_model_that_samples_answers_as_it_was_measured(
    notebook, kernel, tiny, at_home, assert_same_at_home, tmp_path
):
    rows = [{"prompt": row["text"], "response": json.dumps({"a": row["colour"]})} for row in things(30)]
    changes = {
        "model.id": copy_with(tiny("qwen3"), tmp_path / "sampler", "generation_config.json", SAMPLES),
        "data.system_prompt": 'Be "brief". {{ 1 }}',
        "output.ollama": True,
        "training.max_steps": 30,
        "optimizer.learning_rate": 0.01,
    }
    kernel.run_all(notebook(changes, rows=rows))
    prompt, _, measured = kernel.value("after.samples[0]")
    assert kernel.value("after.mean('stops')") == 1
    assert kernel.value(f"chat({prompt!r})") == measured

    asked = [{"role": "user", "content": prompt}]
    trained = kernel.value("tokenizer.decode(kit.infer.responders.split_row(encoder, eval_rows[0])[0])")
    assert "brief" in trained and "</think>" in trained
    render = f"apply_chat_template({asked!r}, add_generation_prompt=True, tokenize=False"
    kernel.execute("from transformers import AutoTokenizer, pipeline")
    for export in ("adapter", "merged"):
        assert kernel.value(f"AutoTokenizer.from_pretrained('out/{export}').{render})") == trained
    written = kernel.value(f"pipeline('text-generation', 'out/merged')({asked!r})[0]['generated_text']")
    assert written[-1]["content"] == measured
    assert json.loads((tmp_path / "out/merged/generation_config.json").read_text())["temperature"] == 0

    assert_same_at_home([prompt, "Something else", "A third"])
    asked_at_home = f"[answer.chat({prompt!r}), answer.model.config.quantization_config.bnb_4bit_quant_type]"
    assert at_home(asked_at_home, "out/adapter.zip") == [measured, "nf4"]
    card = (tmp_path / "out/README.md").read_text()
    assert "llguidance==" in card and "cannot hold JSON to its schema" in card

    modelfile = (tmp_path / "out/ollama/Modelfile").read_text()
    assert "PARAMETER temperature 0\nPARAMETER repeat_penalty 1\n" in modelfile
    fields = gguf.GGUFReader(tmp_path / "out/ollama/model-q8_0.gguf").fields
    assert fields["general.sampling.temp"].contents() == 0
    thinking = f"chat_template={fields['tokenizer.chat_template'].contents()!r}, enable_thinking=True"
    assert kernel.value(f"tokenizer.{render}, {thinking})") == trained


def test_a_classifier_answers_only_with_its_saved_adapter_on_its_own_base(notebook, kernel, tmp_path):
    first = str(make_tiny_encoder(tmp_path / "first", "bert"))
    changes = {
        "method": "classify",
        "model.id": first,
        "quantization.mode": "none",
        "data.prompt_column": "text",
        "data.response_column": "colour",
        "predict.source": write_rows(tmp_path / "new.jsonl", things(3)),
    }
    assert "MISSING" not in kernel.run_all(notebook(changes, rows=things(30)), until="load")
    kernel.run("model")
    with pytest.raises(CellError, match="Run the cell under “Use it” again"):
        kernel.run("predict")
    assert not list((tmp_path / "out").glob("*answers*"))

    kernel.edit("settings", first, str(shutil.copytree(first, tmp_path / "second")))
    kernel.execute("%reset -f")
    kernel.run_all(until="measure")
    with pytest.raises(CellError, match=r"was trained on .*first, not on .*second"):
        kernel.run("load")


@pytest.mark.parametrize("private", [False, True])
def test_another_model_gets_its_own_length_and_edits_stay(notebook, kernel, tiny, tmp_path, private):
    short = copy_with(tiny("qwen3"), tmp_path / "short", "config.json", {"max_position_embeddings": 512})
    rows = [{"prompt": f"Tell {n}", "response": f"{n} " + "oak " * 400} for n in range(24)]
    kernel.run_all(notebook({"model.id": short, "data.read_in_notebook": private}, rows=rows), until="tokens")
    assert kernel.value("task.max_length") == 512

    kernel.edit("settings", short, tiny("qwen3"))
    kernel.run_all(until="tokens")
    assert kernel.value("min(len(row['labels']) for row in task.train_data)") > 800
    assert kernel.value("all(set(encoder.stop_ids) & set(row['labels']) for row in task.train_data)")

    kernel.execute("TRAINING['max_length'] = 640")
    kernel.run("tokens")
    assert kernel.value("task.max_length") == 640
