"""What the page says beside the form: fixes, next steps and names."""

import json
import re

import pytest
from markupsafe import Markup

from components.advice import with_reset_fix
from components.panels.memory import verdict_panel
from components.panels.recipe import file_name
from components.panels.steps import steps_panel
from components.server.places import Places
from notebook_builder import Recipe, RecipeError, build_script, check
from tests.data.rows import jsonl
from tests.support.samples import pairs, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

pytestmark = pytest.mark.usefixtures("offline")


def plan_of(changes):
    return check(Recipe().override(changes))


@pytest.mark.parametrize(
    ("changes", "download", "said", "unsaid"),
    [
        ({}, "notebook", "Colab", "HF_TOKEN"),
        ({"hardware.gpu": "24 GB"}, "notebook", "Jupyter", "Colab"),
        ({"hardware.gpu": "L4"}, "notebook", "runtime type: L4", "Jupyter"),
        (
            {"model.id": "google/gemma-3-1b-it"},
            "notebook",
            "Accept the terms of google/gemma-3-1b-it",
            "write",
        ),
        ({"output.push_to_hub": True}, "script", "may write as HF_TOKEN in the environment", "Colab"),
        ({"output.storage": "hub", "hardware.gpu": "2xT4"}, "notebook", "Add-ons › Secrets", "Colab"),
        ({"data.source": "/data/a.csv", "data.read_in_notebook": True}, "bundle", "at /data/a.csv", "Colab"),
    ],
)
def test_the_next_steps_follow_the_plan_and_the_file(changes, download, said, unsaid):
    steps = Markup(steps_panel(plan_of(changes), download)).striptags()
    assert said in steps and unsaid not in steps


def test_a_second_file_stands_in_the_verdict_and_in_the_steps(tmp_path, monkeypatch):
    monkeypatch.setattr("notebook_builder.data.selection.EMBED_BYTES", 10)
    plan = plan_of({"data.source": write_rows(tmp_path / "rows.jsonl", pairs(30)), "hardware.gpu": "2xT4"})
    assert "second download" in verdict_panel(plan)
    assert "Add Input" in steps_panel(plan, "notebook") and "beside the script" in steps_panel(plan, "script")
    assert 'data-what="data"' in steps_panel(plan, "script") and "data-what" not in steps_panel(
        plan, "bundle"
    )


def test_a_scripts_launch_line_names_its_file_and_its_machines(tmp_path):
    several = {"hardware.gpu": "H100", "hardware.num_gpus": 4, "hardware.num_nodes": 2}
    [path] = build_script(Recipe().override(several)).save(tmp_path / "my run.py")
    [line] = [line for line in path.read_text().splitlines() if "accelerate launch" in line]
    assert "--num_processes 8 --num_machines 2 --machine_rank $MACHINE" in line and line.endswith(
        " 'my run.py'"
    )


def test_a_download_is_named_after_the_job():
    recipe = Recipe(model={"id": "hf.co/a/Tiny-1B/tree/dev"}, data={"source": "C:\\data\\my notes.csv.gz"})
    assert file_name(recipe, ".py") == "Tiny-1B-my-notes.py"
    assert file_name(recipe.override({"output.output_dir": "runs/pirate/"}), ".py") == "pirate.py"


def test_one_fix_makes_gpt_oss_trainable():
    plan = plan_of({"model.id": "openai/gpt-oss-20b"})
    [error] = plan.errors
    fixed = check(plan.recipe.override(error.fixes[0].changes))
    assert not fixed.errors and fixed.memory.fits


def test_a_learning_rate_of_a_half_is_warned_of():
    [warning] = [
        each for each in plan_of({"optimizer.learning_rate": 0.5}).problems if "ruin" in each.message
    ]
    assert (warning.level, warning.key) == ("warning", "optimizer.learning_rate")


def test_words_of_a_models_name_are_offered_the_models_that_have_them():
    recipe = Recipe(model={"id": "llama 3.2"})
    with pytest.raises(RecipeError) as hosted:
        Places().locate(recipe)
    for [error] in (hosted.value.problems, check(recipe).errors):
        assert [fix.changes["model.id"][11:] for fix in error.fixes] == [
            "Llama-3.2-1B-Instruct",
            "Llama-3.2-3B-Instruct",
        ]


def test_columns_that_were_set_for_other_data_are_cleared_in_one_click(tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", pairs(30))
    plan = plan_of({"data.source": source, "data.prompt_column": "Said", "data.response_column": "Sort"})
    fix = with_reset_fix(plan.errors[0], plan.recipe).fixes[0]
    assert not check(plan.recipe.override(fix.changes)).errors


def test_pairs_are_previewed_for_each_method_that_can_read_them(page, tmp_path):
    model = make_tiny_tokenizer(tmp_path / "model", "qwen2_5")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    (model / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": 999, **sizes}))
    rows = ({"prompt": f"Is {n} odd?", "chosen": "<b>Maybe", "rejected": "Go away"} for n in range(30))
    page.set({"model.id": str(model)}).bring("pairs.jsonl", jsonl(*rows), "data.source")

    def shown(method, panel, tag):
        html = page.set({"method": method}).preview()["panels"][panel]
        return [Markup(text).unescape() for text in re.findall(f"<{tag}>([^<]*)<", html)]

    assert shown("dpo", "data-row", "h4") == ["Prompt", "Chosen", "Rejected"]
    assert shown("dpo", "data-row", 'span class="trained"')[:4:2] == ["<b>Maybe", "Go away"]
    assert shown("dpo", "data-lengths", "td")[:3] == ["Is 0 odd?", "<b>Maybe", "Go away"]
    assert shown("kto", "data-row", "h4") == ["Prompt", "Good", "Bad"]
    assert "answer: <b>Maybe\n" in shown("grpo", "data-row", 'span class="context"')
