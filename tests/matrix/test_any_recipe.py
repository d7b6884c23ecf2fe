"""Seeded random recipes, drawn from the options' declarations. Whichever is accepted gives sound code."""

import ast
import json
import math
import random
import re
from collections import Counter

import nbformat
import pytest

import lora_kit
from notebook_builder import Recipe, RecipeError, build, check
from notebook_builder.api import build_script
from notebook_builder.catalog.models import catalog_encoders, catalog_models
from notebook_builder.recipe import OPTIONS
from tests.matrix.cases import SHAPES
from tests.support.cells import code_of, faults_in
from tests.support.samples import recipe_of, write_rows

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("offline")]

TEXT = ["plain", 'it\'s "quoted" \\ {{ 7 }} é 好', "%time $(x) #"]
# For the options that take text, names or a mapping. Those that say where the rows are go by `random_rows`.
SAMPLES = {
    "model.adapter": ["some/adapter", "/runs/first/adapter"],
    "model.revision": ["v1.0"],
    "model.tokenizer": ["some/tokenizer"],
    "model.tokenizer_kwargs": [{"model_max_length": 512}],
    "model.model_init_kwargs": [{"attention_dropout": 0.1}],
    "lora.target_modules": [["q_proj", "v_proj"], ["q"]],
    "lora.modules_to_save": [["lm_head"], ["embed_tokens"]],
    "training.activation_checkpointing_kwargs": [{"use_reentrant": True}],
    "training.lr_scheduler_kwargs": [{"num_cycles": 2}],
    "rewards.pattern": [r"^\d+\n'$"],
    "rewards.model_id": ["some/judge"],
    "rewards.code": [
        "import re\n\n\ndef reward(completions, **_):\n    return [len(re.findall('a', str(c))) for c in completions]"
    ],
    "generation.vllm_server_base_url": ["http://localhost:8123"],
    "output.hub_model_id": ["team/model"],
    "output.wandb_tags": [["a", "b"]],
    "extra": [{"data_seed": 7}, {"disable_tqdm": True, "eval_delay": 1.5}],
    **dict.fromkeys(["data.system_prompt", "rewards.model_label"], TEXT),
    **{
        f"output.{name}": TEXT
        for name in ("output_dir", "run_name", "project", "logging_dir", "wandb_entity", "wandb_group")
    },
}
SUITED = {
    "sft": ["messages", "alpaca", "text"],
    "kto": ["labels", "preference"],
    "grpo": ["prompts", "columns"],
}
SUITED |= {"dpo": ["preference"], "reward": ["preference"], "rloo": SUITED["grpo"], "classify": ["columns"]}
SUITED |= {"embed": ["columns", "messages"]}


def random_value(generator, option):
    if option.key in SAMPLES:
        return generator.choice(SAMPLES[option.key])
    if option.kind is bool:
        return generator.choice([True, False, *option.words])
    if option.kind is tuple:
        return generator.sample(option.words, generator.randint(1, 3))
    if option.closed or (option.words and generator.random() < 0.5):
        return generator.choice(option.words)
    low = option.low if option.low > 0 else 1 if option.kind is int else 0.01
    number = math.exp(generator.uniform(math.log(low), math.log(min(option.high, 200 * low))))
    return round(number) if option.kind is int else number


def random_rows(generator, method, folder):
    file = write_rows(folder / "rows.jsonl", SHAPES[generator.choice(SUITED[method])])
    unseen = {"data.prompt_template": "Say {text}", "data.response_column": "it's", "data.format": "columns"}
    private = {"data.source": "/content/drive/MyDrive/rows.csv", "data.read_in_notebook": True}
    return generator.choice(
        [
            {},
            {"data.source": file},
            {"data.source": file, "data.eval_source": file},
            {"data.source": file, "data.eval_source": "other/set", "data.eval_split": "dev"},
            {"data.source": "some/set", "data.config": "main", "data.split": "train_x", **unseen},
            {"data.source": "some/set", "data.eval_source": file},
            private,
            private
            | {
                "data.sheet": "2",
                "data.encoding": "cp1251",
                "data.delimiter": ";",
                "data.prompt_column": "q",
            },
        ]
    )


DRAWN = [
    option
    for key, option in OPTIONS.items()
    if key in SAMPLES or (key not in ("method", "data.format") and (option.kind is not str or option.closed))
]


def random_recipe(generator, models, folder):
    """Taking the form's own fixes, as a user would, lets unusual recipes through too."""
    method, share = generator.choice(OPTIONS["method"].words), generator.choice([0.05, 0.15, 0.3])
    changes = {option.key: random_value(generator, option) for option in DRAWN if generator.random() < share}
    models = (
        [*models, [model.id for model in catalog_encoders()]] if method in ("classify", "embed") else models
    )
    chosen = {"method": method, "model.id": generator.choice(generator.choice(models))}
    recipe = recipe_of(changes, chosen, random_rows(generator, method, folder))
    for _ in range(5):
        fixes = [generator.choice(error.fixes) for error in check(recipe).errors if error.fixes]
        if not fixes:
            break
        recipe = recipe.override({key: value for fix in fixes for key, value in fix.changes.items()})
    return recipe


def unused_names(source):
    """What the top level defines and nothing reads. ruff looks only at imports and inside functions."""
    tree = ast.parse(source)
    read = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in tree.body:
        if isinstance(node, ast.Assign):
            defined |= {
                name.id for target in node.targets for name in ast.walk(target) if isinstance(name, ast.Name)
            }
    return defined - read - {"_", "chat", "history", "report"}  # These are there for the user.


def source_of(notebook):
    nbformat.validate(json.loads(notebook.text))
    assert Recipe.loads(notebook.text) == notebook.plan.recipe
    cells = code_of(notebook).values()
    for cell in cells:
        compile(cell, "cell", "exec")
    return "\n".join(cells)


@pytest.mark.parametrize(("seed", "count"), [(0, 30), pytest.param(1, 500, marks=pytest.mark.long)])
def test_any_accepted_recipe_gives_valid_code_with_no_undefined_or_unused_name(seed, count, tiny, tmp_path):
    generator, methods, unused = random.Random(seed), Counter(), {}
    models = [
        [model.id for model in catalog_models()] + ["some/model"],
        [tiny("qwen3"), tiny("base"), tiny("t5")],
    ]
    for attempt in range(3 * count):
        recipe = random_recipe(generator, models, tmp_path)
        try:
            source = build_script(recipe).text if attempt % 5 == 0 else source_of(build(recipe))
        except RecipeError:
            continue
        (tmp_path / f"recipe{attempt}.py").write_text(source, encoding="utf-8")
        assert set(re.findall(r"\bkit\.([A-Za-z]\w*)", source)) - {"NAME"} <= lora_kit.MODULES.keys()
        unused |= dict.fromkeys(unused_names(source), attempt)
        methods[recipe.method] += 1
        if methods.total() == count:
            break
    assert (methods.total(), set(methods)) == (count, set(OPTIONS["method"].words))
    assert (faults_in(tmp_path), unused) == ("", {})
