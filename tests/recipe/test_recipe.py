import json

import pytest
from pydantic import ValidationError

from notebook_builder import Recipe, RecipeError
from notebook_builder.recipe import OPTIONS, parse_recipe


def errors_of(text, *overrides):
    with pytest.raises(RecipeError) as caught:
        Recipe.loads(text, overrides)
    return {problem.key: problem for problem in caught.value.problems}


@pytest.mark.parametrize("name", ["recipe.yaml", "recipe.json"])
def test_a_saved_recipe_loads_as_it_was(name, tmp_path):
    recipe = Recipe(
        lora={"r": 4, "target_modules": ["q_proj"]},
        data={"system_prompt": " null\n\x85 'é' \\ \u2028", "prompt_column": "007", "sheet": "null"},
        hardware={"gpu": 24},
        training={"packing": False, "save_strategy": "no"},
    )
    recipe.save(tmp_path / name)
    assert Recipe.load(tmp_path / name) == recipe


def test_yaml_scalars_are_read_by_the_options_type():
    recipe = Recipe.loads(
        "optimizer: {learning_rate: 2e-4}\ntraining: {save_strategy: no, packing: no}\n"
        "model: {revision: 1234e56}\ndata: {system_prompt: 007, prompt_column: 2024-01-02}\nlora:"
    )
    assert recipe.optimizer.learning_rate == 0.0002
    assert (recipe.training.save_strategy, recipe.training.packing) == ("no", False)
    assert (recipe.model.revision, recipe.data.system_prompt, recipe.data.prompt_column) == (
        "1234e56",
        "007",
        "2024-01-02",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_load(encoding, tmp_path):
    (tmp_path / "r.yaml").write_bytes("data:\r\n  system_prompt: é\r\n".encode(encoding))
    assert Recipe.load(tmp_path / "r.yaml").data.system_prompt == "é"


def test_overrides_win_and_keep_text_as_typed():
    overrides = [
        "lora.r=8",
        "lora.target_modules=[q_proj, v_proj]",
        "data.system_prompt=a=b: [c] #d",
        "training.packing=true",
    ]
    assert Recipe.loads("lora: {r: 4, lora_alpha: 9}", overrides).changes() == {
        "lora.r": 8,
        "lora.lora_alpha": 9,
        "lora.target_modules": ("q_proj", "v_proj"),
        "data.system_prompt": "a=b: [c] #d",
        "training.packing": True,
    }


@pytest.mark.parametrize(
    ("text", "key", "nearest"),
    [
        ("trainig: {packing: true}", "trainig", "training"),
        ("lora: {lora_alfa: 1}", "lora.lora_alfa", "lora.lora_alpha"),
        ("lora: {dropout: 0}", "lora.dropout", "lora.lora_dropout"),
        ("lora: {rank: 1}", "lora.rank", "lora.r"),
        ("training: {learning_rate: 1}", "training.learning_rate", "optimizer.learning_rate"),
        ("training: {max_seq_lenght: 1}", "training.max_seq_lenght", "training.max_length"),
        ("packing: true", "packing", "training.packing"),
        ("metod: sft", "metod", "method"),
    ],
)
def test_a_misspelt_key_names_the_nearest(text, key, nearest):
    problem = errors_of(text)[key]
    assert problem.code == "unknown_option" and problem.message.endswith(f"Did you mean {nearest}?")


@pytest.mark.parametrize(
    ("override", "would_do"),
    [
        ("lora.r=0", "a whole number from 1 to 2,048"),
        ("lora.r=1.5", "a whole number"),
        ("optimizer.learning_rate=nan", "a number from"),
        ("training.max_length=long", "auto, or a whole number"),
        ("quantization.mode=3bit", "one of 4bit, 8bit, none, auto"),
        ("lora.use_dora=maybe", "true or false"),
        ("output.hub_model_id=a b", "my-team/my-model"),
        ("output.output_dir=/", "a folder of its own"),
        ("method=ppo", "one of sft, dpo"),
        ("version=2", "version 1"),
    ],
)
def test_a_bad_value_names_the_field_the_value_and_what_would_do(override, would_do):
    key, _, value = override.partition("=")
    problem = errors_of("", override)[key]
    assert problem.code == ("unknown_version" if key == "version" else "invalid_value")
    assert repr(value) in problem.message and would_do in problem.message


def test_all_problems_come_at_once():
    assert list(errors_of("lora: {r: true, bias: some}\nmodel: x")) == ["model", "lora.r", "lora.bias"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("lora: {r: 1\nx", "invalid_yaml"),
        ("lora: {r: 1}\nlora: {r: 2}", "duplicate_key"),
        ("- a", "not_a_recipe"),
        ("a: &a [x, x]\nb: [*a, *a]", "yaml_alias"),
        ("[" * 5000, "invalid_yaml"),
        ('{"nbformat": 4, "metadata": {}}', "foreign_notebook"),
    ],
    ids=range(6),
)
def test_a_broken_document_says_why(text, code):
    assert errors_of(text)[""].code == code


@pytest.mark.parametrize("text", ["lora: {r: 1\nx", "lora: {r: 1}\nlora: {r: 2}"])
def test_a_fault_in_yaml_names_its_line(text):
    assert "at line 2" in errors_of(text)[""].message


def test_a_mapping_nests_at_most_eight_deep():
    assert Recipe(extra={"a": json.loads("[" * 7 + "]" * 7)}).extra
    assert errors_of("extra: {a: " + "[" * 8 + "]" * 8 + "}")["extra"].code == "invalid_value"


@pytest.mark.parametrize(
    ("old", "key", "value"),
    [
        ({"training.max_seq_length": 256}, "training.max_length", 256),
        ({"training.warmup_ratio": 0.1}, "training.warmup_steps", 0.1),
        ({"training.gradient_checkpointing": False}, "training.activation_checkpointing", False),
        ({"optimizer.optim": "adamw_hf"}, "optimizer.optim", "adamw_torch_fused"),
        ({"optimizer.optim": "adamw_anyprecision"}, "optimizer.optim", "adamw_torch_fused"),
        (
            {"quantization.load_in_8bit": True, "quantization.load_in_4bit": False},
            "quantization.mode",
            "8bit",
        ),
        ({"quantization.load_in_4bit": False}, "quantization.mode", "none"),
    ],
)
def test_an_old_name_is_translated_with_a_notice(old, key, value):
    recipe, notices = parse_recipe({}, old)
    assert recipe.changes() == {key: value}
    assert [(notice.level, notice.key) for notice in notices] == [("notice", name) for name in old]
    assert {notice.code for notice in notices} <= {"renamed_option", "replaced_value"}
    with pytest.warns(UserWarning, match="was read as"):
        assert Recipe().override(old) == recipe


def test_an_old_name_may_not_contradict_or_change_meaning():
    both = errors_of("training: {max_seq_length: 64, max_length: 128}")
    assert both["training.max_seq_length"].code == "renamed_option_conflict"
    assert errors_of("training: {warmup_ratio: 1.0}")["training.warmup_ratio"].code == "invalid_value"


def test_a_recipe_is_frozen():
    with pytest.raises(ValidationError):
        Recipe().lora.r = 4


def test_every_default_is_a_valid_value():
    assert Recipe().override({key: option.default for key, option in OPTIONS.items()}) == Recipe()


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("hardware.gpu", "24 GB", 24),
        ("hardware.gpu", "t4", "T4"),
        ("hardware.gpu", "a100 40GB", "A100-40GB"),
        ("training.max_length", "2,048", 2048),
        ("training.max_length", "Auto", "auto"),
        ("data.encoding", "Auto", "auto"),
        ("optimizer.learning_rate", "0,001", 0.001),
        ("quantization.mode", "4-bit", "4bit"),
        ("data.prompt_column", "Auto", "Auto"),
    ],
)
def test_a_value_is_taken_as_people_type_it(key, typed, value):
    assert Recipe().override({key: typed}).get(key) == value


def test_every_word_of_every_option_stays_itself():
    for key, option in OPTIONS.items():
        for word in option.words:
            assert Recipe().override({key: word}).get(key) in (word, (word,))


@pytest.mark.parametrize(
    ("tail", "revision"),
    [
        ("tree/dev", "dev"),
        ("blob/v1.0/config.json", "v1.0"),
        ("tree/refs%2Fpr%2F7", "refs/pr/7"),
        ("", "main"),
    ],
)
def test_a_branch_in_a_models_address_is_its_revision(tail, revision):
    assert Recipe(model={"id": f"https://huggingface.co/a/b/{tail}"}).model.revision == revision


def test_a_branch_that_cannot_be_followed_is_refused():
    address = "hf.co/a/b/tree/dev"
    assert (
        errors_of("", f"model.id={address}", "model.revision=v2")["model.revision"].code
        == "revision_conflict"
    )
    assert errors_of("", f"model.adapter={address}")["model.adapter"].code == "branch_not_supported"


def test_a_goal_gives_what_the_recipe_leaves_out():
    recipe = Recipe.loads("goal: maths\ngeneration: {max_completion_length: 256}")
    assert (recipe.method, recipe.generation.max_completion_length) == ("grpo", 256)
    assert "short steps" in recipe.data.system_prompt
    assert Recipe.loads("goal: maths\nmethod: sft").data.system_prompt == ""
    assert Recipe.loads("goal: classifier", ["data.source=mine.csv"]).data.prompt_column == ""
    assert errors_of("goal: poems")["goal"].code == "unknown_goal"
