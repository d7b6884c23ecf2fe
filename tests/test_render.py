"""What holds for every notebook, without running it."""

import ast
import random
import re

import pytest
from IPython.core.inputtransformer2 import TransformerManager
from markdown_it import MarkdownIt

from notebook_builder import Recipe, build, check
from notebook_builder.catalog.stack import pinned_packages
from notebook_builder.helpers.reading.embedded_data import unpack_rows
from notebook_builder.render.cells import render_cells
from notebook_builder.render.literals import markdown_text, python_literal
from tests.support.samples import chat, pairs, recipe_of, write_rows

pytestmark = pytest.mark.usefixtures("offline")

AWKWARD = [
    *"\"'\\\n\r\t\0`$!%#<>|*_[]{}\x85\u2028\u202e",
    *('"""', "'''", "{{ 7*7 }}", "{% raw %}", "$(touch x)", "${HOME}", "\n!ls", "\n%pwd", "\n#%% code x\n"),
    *("\n#%% paste\n", "<script>", "\\N{", "Привет", "你好", "مرحبا", "🙂", " a ", "b"),
]


def awkward_text(generator, printable=False):
    pieces = [piece for piece in AWKWARD if piece.isprintable() or not printable]
    return "x" + "".join(generator.choices(pieces, k=generator.randrange(1, 9))) + "y"


def code_of(notebook):
    as_python = TransformerManager().transform_cell
    return {cell.id: as_python(cell.source) for cell in notebook.node.cells if cell.cell_type == "code"}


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
    assert code["install"] == plain["install"]
    assert code["helpers"] == plain["helpers"]
    for name in code.keys() - {"helpers", "settings"}:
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


def test_the_default_notebook_holds_only_what_it_uses():
    code = code_of(build(Recipe()))
    assert all(pin in code["install"] for pin in pinned_packages())
    assert "def from_alpaca" in code["helpers"]
    assert not re.search(
        r"from_messages|read_records|merge_adapter|upload_checkpoint|notebook_builder", "".join(code.values())
    )


def test_a_preview_never_carries_the_rows(tmp_path):
    plan = check(recipe_of({"data.source": write_rows(tmp_path / "rows.jsonl", pairs(300))}))
    full, preview = ({cell.id: cell.source for cell in render_cells(plan, flag)} for flag in (True, False))
    assert [name for name in full if full[name] != preview[name]] == ["rows"]
    assert len(preview["rows"]) < 100 < len(full["rows"])
