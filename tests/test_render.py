"""What holds for every notebook, without running it."""

import ast
import random
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from lora_kit.io.embedded_data import unpack_rows
from notebook_builder import Recipe, build, check
from notebook_builder.catalog.stack import pinned_packages
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.presets import PRESETS
from notebook_builder.render.cells import render_cells
from notebook_builder.render.literals import markdown_text, python_literal
from tests.support.cells import code_of, pip_arguments
from tests.support.samples import chat, pairs, recipe_of, write_rows
from tests.support.tiny_media import colour_folders, write_zip

pytestmark = pytest.mark.usefixtures("offline")

T5 = "google/flan-t5-small"
EACH_TASK = [*({"method": method} for method in OPTIONS["method"].words), {"model.id": T5}]
AWKWARD = [
    *"\"'\\\n\r\t\0`$!%#<>|*_[]{}\x85\u2028\u202e",
    *('"""', "'''", "{{ 7*7 }}", "{% raw %}", "$(touch x)", "${HOME}", "\n!ls", "\n%pwd", "\n#%% code x\n"),
    *("\n#%% paste\n", "<script>", "\\N{", "Привет", "你好", "مرحبا", "🙂", " a ", "b"),
]


def awkward_text(generator, printable=False):
    pieces = [piece for piece in AWKWARD if piece.isprintable() or not printable]
    return "x" + "".join(generator.choices(pieces, k=generator.randrange(1, 9))) + "y"


def skeleton(source):
    """The code with its strings blanked."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("source", ["file", "private", "hub"])
def test_users_text_stays_text(source, seed, tmp_path):
    def built(text):
        values = {
            "data.system_prompt": text(),
            "data.response_column": text(),
            "output.output_dir": text(printable=True),
        }
        if source == "file":
            rows = [{values["data.response_column"]: text(), "prompt": text()}]
            name = re.sub("[/ ]", "", text(printable=True))
            values["data.source"] = write_rows(tmp_path / f"{name}.jsonl", rows)
            expected = [chat(*reversed(rows[0].values()))]
        else:
            values |= {"data.prompt_template": text(), "data.config": text(), "data.sheet": text()}
            values |= {"data.source": "some/set", "data.read_in_notebook": source == "private"}
            if source == "private":
                values["data.source"] = f"/{text(printable=True)}.csv"
            expected = None
        return values, build(recipe_of(values)), expected

    generator = random.Random(seed)
    values, notebook, rows = built(lambda **how: awkward_text(generator, **how))
    code, plain = code_of(notebook), code_of(built(lambda **_: "x")[1])
    assert list(code) == list(plain)
    assert (code["install"], code["library"]) == (plain["install"], plain["library"])
    for name in code.keys() - {"settings", "library"}:
        assert skeleton(code[name]) == skeleton(plain[name]), name
    settings = {"__builtins__": {"dict": dict}}
    exec(code["settings"] + code.get("rows", ""), settings)
    assert settings["SYSTEM_PROMPT"] == values["data.system_prompt"]
    assert settings["OUTPUT_DIR"] == values["output.output_dir"]
    if source == "file":
        assert unpack_rows(settings["PACKED_ROWS"])["train"] == rows
    else:
        assert settings["COLUMNS"] == {
            name: values[f"data.{name}"] for name in ("response_column", "prompt_template")
        }
    assert Recipe.loads(notebook.text) == notebook.plan.recipe


@pytest.mark.parametrize("seed", range(100))
def test_the_two_filters_keep_text_as_it_is(seed):
    text = awkward_text(random.Random(seed))
    assert ast.literal_eval(python_literal({text: [text, None, 1e-8]})) == {text: [text, None, 1e-8]}
    assert python_literal(text).isprintable()
    line = awkward_text(random.Random(seed), printable=True)
    [inline] = MarkdownIt().parseInline(markdown_text(line))
    assert [(token.type, token.content) for token in inline.children] == [("text", line)]


@pytest.mark.parametrize(("gpu", "kind"), [("T4", "T4"), ("L4", "L4"), ("A100-40GB", "A100"), ("cpu", None)])
def test_metadata_asks_for_the_gpu(gpu, kind):
    metadata = build(Recipe(hardware={"gpu": gpu})).node.metadata
    assert metadata.get("accelerator") == ("GPU" if kind else None)
    assert metadata.get("colab", {}).get("gpuType") == kind


def test_the_default_notebook_installs_the_pins_and_never_imports_this_package():
    notebook = build(Recipe())
    [install] = [cell.source for cell in notebook.node.cells if cell.id == "install"]
    assert [word for word in pip_arguments(install) if not word.startswith("-")] == pinned_packages(
        ["overlap"]
    )
    for node in ast.walk(ast.parse("\n".join(code_of(notebook).values()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not re.match(r"\w+ (notebook_builder|\.)", ast.unparse(node))


def is_collapsed(cell):
    return cell.metadata.get("cellView") == "form"


@pytest.mark.parametrize("goal", PRESETS)
def test_only_the_library_and_the_rows_are_collapsed(goal):
    collapsed = [cell.id for cell in build(Recipe(goal=goal)).node.cells if is_collapsed(cell)]
    assert collapsed in (["library"], ["library", "rows"])


@pytest.mark.parametrize(("goal", "labelled"), [*((goal, False) for goal in PRESETS), ("images", True)])
def test_a_goals_notebook_is_short_enough_to_read(goal, labelled, tmp_path):
    """Blank lines and comments count, and ruff decides where lines break."""
    data = {"source": write_zip(tmp_path / "images.zip", colour_folders())} if labelled else {}
    cells = build(Recipe(goal=goal, data=data)).node.cells
    shown = "\n".join(cell.source for cell in cells if cell.cell_type == "code" and not is_collapsed(cell))
    ruff = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length", "110", "-"]
    formatted = subprocess.run(
        ruff, input=shown.replace("%pip", "pip  #"), capture_output=True, text=True, check=True
    )
    assert len(formatted.stdout.splitlines()) <= (150 if goal == "chat" else 190)


@pytest.mark.parametrize("changes", EACH_TASK, ids=str)
def test_training_and_its_callbacks_are_in_view(changes):
    notebook = build(recipe_of(changes))
    code = code_of(notebook)
    shown = "\n".join(
        code[cell.id] for cell in notebook.node.cells if cell.id in code and not is_collapsed(cell)
    )
    called = {ast.unparse(node.func) for node in ast.walk(ast.parse(shown)) if isinstance(node, ast.Call)}
    assert {"trainer.train", "get_peft_model", "LoraConfig", "kit.SaveEvery"} <= called
    assert any(
        re.fullmatch(r"(SFT|DPO|KTO|GRPO|RLOO|Reward)Config|\w*TrainingArguments", name) for name in called
    )
    assert not any(isinstance(node, ast.ClassDef) for node in ast.walk(ast.parse(shown)))


def test_the_settings_cell_holds_the_recipes_values_and_no_internal_table():
    changes = {"lora.r": 8, "optimizer.learning_rate": 3e-5, "data.seed": 7, "extra": {"eval_delay": 2}}
    settings = {}
    exec(code_of(build(recipe_of(changes)))["settings"], {}, settings)
    assert (settings["LORA"]["r"], settings["SEED"]) == (8, 7)
    assert settings["TRAINING"].items() >= {"learning_rate": 3e-5, "eval_delay": 2}.items()
    assert not settings.keys() & {"ROOM", "TOKEN_BUDGET"}
    assert f"{settings['SAVE_EVERY_MINUTES']} minutes" in OPTIONS["training.save_steps"].help


@pytest.mark.model
def test_an_own_reward_may_call_the_rules_helpers_and_keeps_its_own_names():
    own = """
class Example:
    size = 2


def reward(completions, **columns):
    return [Example.size * math.floor(1) * float(final_number(judged_text(each))[0]) for each in completions]
"""
    code = code_of(build(recipe_of({"method": "grpo", "rewards.use": ["custom"], "rewards.code": own})))
    variables = {}
    exec(code["own-reward"], variables)
    assert variables["reward"](["<think>1</think> It is 21."]) == [42]


def test_a_preview_never_carries_the_rows(tmp_path):
    plan = check(recipe_of({"data.source": write_rows(tmp_path / "rows.jsonl", pairs(300))}))
    full, preview = ({cell.id: cell.source for cell in render_cells(plan, flag)} for flag in (True, False))
    assert [name for name in full if full[name] != preview[name]] == ["library", "rows"]
    assert len(preview["rows"]) < 100 < len(full["rows"])
