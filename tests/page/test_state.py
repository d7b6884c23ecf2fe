"""The form's state, without a browser or a server: what each event makes of it."""

import json
import random
import re
import shlex
import zipfile
from html import unescape
from pathlib import Path
from urllib.parse import quote

import pytest

from components.panels.recipe import command_panel
from components.values import form_values
from notebook_builder import Recipe, RecipeError
from notebook_builder.cli import main
from notebook_builder.data.packed import holds_packed_rows
from notebook_builder.recipe import OPTIONS, parse_recipe
from notebook_builder.recipe.file_options import FILE_OPTIONS, SOURCE_DETAILS
from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.presets import GOAL_DEFAULTS, PRESETS, SAMPLES
from tests.page.form import Page, held_in, table
from tests.page.visitor import rows_in
from tests.recipe.refusals import refused

pytestmark = pytest.mark.usefixtures("offline")


# Among them are values that a goal or a method gives too, and invalid ones.
TYPED = {
    "model.id": ["Qwen/Qwen3-1.7B", "Qwen/Qwen2.5-1.5B-Instruct", "Qwen/Qwen3-8B", "Qwen/Qwen3-0.6B"],
    "lora.r": ["32", "16", "8", "many"],
    "optimizer.learning_rate": ["5e-4", "2e-4", "3e-5", "7e-4"],
    "data.system_prompt": ["Be brief.", "", PRESETS["maths"].changes["data.system_prompt"]],
    "data.prompt_column": ["prompt", ""],
    "data.source": ["openai/gsm8k", "yahma/alpaca-cleaned"],
    "data.split": ["train"],
    "preference.beta": ["0.3", "0.1"],
    "generation.max_completion_length": ["384", "100"],
    "output.push_to_hub": [True, False],
}


class Walk:
    """Random steps, beside a record of what the user chose. Nothing leaves that record unless the page says so."""

    def __init__(self, seed, folder):
        self.random, self.page = random.Random(seed), Page(folder).set({"goal": "chat"})
        self.goal, self.method, self.own, self.files = "chat", "sft", {}, {}
        self.named = False  # Whether the method was chosen after the goal.

    def choose_goal(self):
        self.goal = self.random.choice(list(PRESETS))
        self.method, self.named = method_of(self.goal), False
        self.page.set({"goal": self.goal})

    def choose_method(self):
        self.method, self.named = self.random.choice(OPTIONS["method"].words), True
        self.page.set({"method": self.method})

    def some_value(self):
        key = self.random.choice(list(TYPED))
        self.own[key] = self.random.choice(TYPED[key])
        return key

    def type(self):
        key = self.some_value()
        self.page.set({key: self.own[key]})

    def edit_yaml(self):
        """In a text that is out of date by one edit of the form, and now and then with another method."""
        before = self.page.answer["yaml"]
        self.type()
        free = [key for key in TYPED if key not in self.own]
        if not free:
            return
        key = self.random.choice(free)
        self.own[key] = self.random.choice(TYPED[key])
        text = before + f"{key}: {json.dumps(self.own[key])}\n"
        self.check(skip=key)
        if self.random.random() < 0.5:
            self.method, self.named = self.random.choice(OPTIONS["method"].words), True
            text = re.sub(r"(?m)^method: .*\n", "", text) + f"method: {self.method}\n"
        self.page.send(kind="yaml", before=before, text=text)

    def upload(self):
        key, name = (
            self.random.choice(list(FILE_OPTIONS)),
            self.random.choice(["rows.csv", "sample-tickets.csv"]),
        )
        content, earlier = table(self.random.random()), self.files.get(key)
        self.page.bring(name, content, key)
        assert not earlier or (earlier[0] in self.page.said and self.page.answer["undo"])
        name = self.page.state.files[key].name  # Two files of one name get two names.
        self.own[key], self.files[key] = name, (name, content)

    def follow_link(self):
        """In another browser, whose user is then given the files."""
        link, self.page = self.page.answer["link"], Page(self.page.folder)
        self.page.set({"goal": self.random.choice(list(PRESETS)), "lora.lora_alpha": "3"})
        self.page.send(kind="link", text=link)
        assert self.page.answer["undo"]
        self.accept()
        assert {key for key, upload in self.page.state.files.items() if not upload.token} == set(self.files)
        for key, (name, content) in self.files.items():
            self.page.bring(name, content, key)
            assert self.page.said == ""

    def reopen(self):
        what = self.random.choice(["notebook", "script", "yaml"])
        if what == "yaml" and not self.files:
            content = self.page.answer["yaml"]
        else:
            what = what.replace("yaml", "notebook")
            try:
                content = self.page.download(what)
            except RecipeError:  # Then the user has no file to reopen.
                return
            in_use = self.page.state.document()  # A notebook does not hold the values of other methods.
            self.own = {key: value for key, value in self.own.items() if key in in_use}
            self.files = {key: (name, None) for key, (name, _) in self.files.items() if key in in_use}
        self.page = Page(self.page.folder).bring(f"earlier.{what}", content)
        self.accept()
        if what != "yaml":
            assert held_in(self.page.download(what)) == held_in(content)
        self.files = {
            key: (name, self.page.path_of(key).read_bytes()) for key, (name, _) in self.files.items()
        }

    def accept(self):
        assert self.page.form["output.push_to_hub"] is False
        self.page.send(kind="accept", values=self.page.state.pending)

    def check(self, skip=None):
        page, method = self.page, self.method
        for key in [key for key in self.own if key not in page.state.values and key != skip]:
            assert OPTIONS[key].label in page.said and page.answer["undo"], key
            del self.own[key]
        for key in [key for key in self.files if key not in page.state.files]:
            assert self.files.pop(key)[0] in page.said and page.answer["undo"], key
        for key, (_, content) in self.files.items():
            assert page.path_of(key).read_bytes() == (
                content if isinstance(content, bytes) else content.encode()
            )

        own = {key: value for key, value in self.own.items() if key != skip}
        goals = dict(PRESETS[self.goal].changes) if method_of(self.goal) == method else {}
        if (self.goal, method) == ("classifier", "sft"):  # Its other method, with that one's model.
            goals = {**PRESETS[self.goal].changes, "model.id": "Qwen/Qwen2.5-1.5B-Instruct"}
        if self.goal == "images" and self.named and method in ("sft", "classify"):
            model = "Qwen/Qwen3-VL-2B-Instruct" if method == "sft" else "auto-images"
            goals = {**PRESETS[self.goal].changes, "model.id": model}
        shown = self.goal if goals or method_of(self.goal) == method else None
        if "data.source" in self.files or own.get("data.source", goals.get("data.source")) != goals.get(
            "data.source"
        ):
            goals = {key: value for key, value in goals.items() if key not in SOURCE_DETAILS}
        defaults = {key: option.default_for(method) for key, option in OPTIONS.items()}
        expected = form_values({**defaults, **GOAL_DEFAULTS, **goals, "method": method}) | own
        assert page.form == expected
        assert page.answer["goal"] == shown
        if own.get("lora.r") != "many":
            built, shown = page.state.recipe(), parse_recipe(expected)[0]
            assert all(built.get(key) == shown.get(key) for key in OPTIONS if shown.applies(key))


@pytest.mark.parametrize("seed", range(40))
def test_nothing_of_the_users_is_lost_in_silence_and_nothing_of_an_earlier_goal_stays(seed, tmp_path):
    walk = Walk(seed, tmp_path)
    steps = [walk.choose_goal, walk.choose_method, walk.type, walk.edit_yaml, walk.upload, walk.follow_link]
    for step in walk.random.choices([*steps, walk.reopen], weights=[3, 2, 3, 2, 1, 1, 2], k=25):
        step()
        walk.check()


def test_a_goal_replaces_no_upload_and_no_typed_value(page):
    page.bring("sample-preferences.jsonl", SAMPLES["sample-preferences.jsonl"].read_bytes(), "data.source")
    mine = {
        "model.id": "Qwen/Qwen3-1.7B",
        "lora.r": "32",
        "preference.beta": "0.3",
        "data.prompt_column": "prompt",
    }
    upload = page.set({"goal": "preferences"}).set(mine).state.files
    for goal in ("text", "classifier", "preferences"):
        page.set({"goal": goal})
    assert mine.items() <= page.form.items() and page.state.files == upload
    assert page.set({"data.source": "someone/else"}).answer["undo"] and not page.state.files


def test_a_method_changes_only_what_was_not_typed_and_leaves_nothing_behind(page):
    mine = {"optimizer.learning_rate": "7e-4", "model.id": "Qwen/Qwen3-1.7B", "lora.r": "4"}
    supervised = page.set(mine).download()
    assert page.set({"method": "grpo"}).answer["kept"] == ["model.id", "lora.r", "optimizer.learning_rate"]
    rewards = {"rewards.use": ["final_number", "length"], "rewards.target_characters": "50"}
    page.set(rewards).set({"method": "rloo"})
    assert page.state.recipe() == Recipe(goal="none", method="rloo").override(mine | rewards)
    assert page.set({"rewards.target_characters": "not yet"}).set({"method": "sft"}).download() == supervised
    assert page.set({"method": "rloo"}).form["rewards.target_characters"] == "not yet"


def test_rows_to_answer_are_checked_previewed_and_kept_by_a_reopened_notebook(page, other):
    page.bring("notes.csv", table("Note"), "data.source")
    assert (
        "predict.source" in page.bring("new.csv", "id,other\n1,Late\n", "predict.source").preview()["fields"]
    )
    assert (
        "New 2"
        in page.bring("new.csv", table("New", 3), "predict.source").preview()["panels"]["data-new-rows"]
    )
    notebook = page.download()
    assert len(rows_in(notebook)["predict"]) == 3
    assert rows_in(other.bring("earlier.ipynb", notebook).download()) == rows_in(notebook)


def test_a_written_recipe_is_the_users_even_where_it_looks_like_a_goal(page):
    page.bring("mine.yaml", "model: {id: Qwen/Qwen3-1.7B}\nlora: {r: 32}\noptimizer: {learning_rate: 2e-4}")
    page.set({"goal": "preferences"})
    assert [page.form[key] for key in ("model.id", "lora.r", "optimizer.learning_rate")] == [
        "Qwen/Qwen3-1.7B",
        "32",
        "2e-4",
    ]
    assert "Model" in page.said and "Learning rate" in page.said


def test_a_reopened_notebook_keeps_its_template_for_the_users_own_file(page, other):
    rows = "Said,Sort\n" + "".join(f"Note {n},kind {n % 3}\n" for n in range(30))
    page.bring("notes.csv", rows, "data.source")
    notebook = page.set({"data.prompt_template": "Sort: {Said}", "data.response_column": "Sort"}).download()
    other.bring("notes.csv", table("another"), "data.source").bring("earlier.ipynb", notebook)
    assert held_in(other.download()) == held_in(notebook)
    other.set({"data.prompt_template": "Class: {Said}"})
    refusal = other.preview()
    assert (refusal["errors"], refusal["codes"]) == (["data.prompt_template"], ["rows_already_read"])
    again = other.bring("notes.csv", rows, "data.source").download()
    assert rows_in(again)["train"][0]["messages"][0]["content"] == "Class: Note 0"


@pytest.mark.parametrize(
    ("method", "sample"),
    [
        *(("sft", name) for name in SAMPLES if name.endswith(".jsonl") and "preferences" not in name),
        *((method, "sample-preferences.jsonl") for method in ("dpo", "kto", "grpo")),
    ],
)
def test_rows_of_every_shape_come_back_as_they_were(method, sample, page, other):
    page.set({"method": method, "rewards.use": ["exact_match"], "data.needs_answers": False})
    notebook = page.bring("mine.jsonl", SAMPLES[sample].read_bytes(), "data.source").download()
    assert held_in(other.bring("earlier.ipynb", notebook).download()) == held_in(notebook)
    assert holds_packed_rows(other.path_of("data.source")) and not holds_packed_rows(SAMPLES[sample])


def test_an_upload_with_a_samples_name_stays_the_users_in_a_notebook_that_records_no_goal(page, other):
    page.set({"goal": "extraction"}).bring(
        "sample-orders.jsonl", '{"prompt": "a", "response": "b"}\n' * 30, "data.source"
    )
    notebook = json.loads(page.download())
    del notebook["metadata"]["lora_notebook"]["origin"]
    other.bring("old.ipynb", json.dumps(notebook)).set({"goal": "chat"})
    assert rows_in(other.download()) == rows_in(page.download())


def test_evaluation_rows_beside_a_hub_data_set_come_back(page, other):
    page.set(
        {"data.source": "someone/rows", "data.prompt_column": "prompt", "data.response_column": "response"}
    )
    notebook = page.bring("test.csv", table("test", 5), "data.eval_source").download()
    assert held_in(other.bring("earlier.ipynb", notebook).download()) == held_in(notebook)


def test_a_reopened_build_asks_for_its_second_file_and_knows_it_by_content(page, other, monkeypatch):
    monkeypatch.setattr("notebook_builder.data.selection.EMBED_BYTES", 10)
    page.bring("a.csv", table("a"), "data.source").bring("b.csv", table("b", 5), "data.eval_source")
    rows = page.download("data")
    other.bring("a.csv", table("another"), "data.source").bring("earlier.ipynb", page.download())
    assert [(bool(upload.token), upload.second_file[:5]) for upload in other.state.files.values()] == [
        (False, "data-")
    ] * 2
    assert other.bring("renamed (1).gz", rows).download("data") == rows


@pytest.mark.parametrize(
    "value",
    [
        {
            "output.push_to_hub": True,
            "output.hub_model_id": "stranger/loot",
            "output.hub_private_repo": False,
        },
        {"output.storage": "hub"},
        {"output.storage": "drive"},
        {"output.report_to": ["wandb"]},
        {"method": "grpo", "generation.use_vllm": True, "generation.vllm_mode": "server"},
    ],
)
def test_what_sends_anything_away_waits_for_consent_and_stands_in_the_summary(value, page, other):
    page.send(kind="link", text=quote(json.dumps(value)))
    [sentence] = page.answer["destinations"]
    assert "Leaves this machine" not in page.download().decode()
    notebook = json.loads(page.send(kind="accept", values=page.state.pending).download())
    assert sentence in unescape("".join(notebook["cells"][0]["source"]))

    notebook["metadata"]["lora_notebook"]["origin"]["set"] = []  # As if the goal had given it.
    other.bring("theirs.ipynb", json.dumps(notebook))
    assert other.answer["destinations"] == [sentence]
    assert "Leaves this machine" not in other.download().decode()


def test_accepting_what_an_earlier_link_showed_accepts_nothing(page):
    shown = page.send(kind="link", text=quote('{"output.push_to_hub": true}')).state.pending
    page.send(kind="link", text=quote('{"output.storage": "hub"}')).send(kind="accept", values=shown)
    assert page.state.values == {} and page.state.pending == {"output.storage": "hub"}


def test_a_file_goes_where_it_belongs_whichever_way_it_came(page, other):
    notebook = page.set({"goal": "classifier"}).download()
    assert other.bring("rows.json", notebook, "data.source").answer["goal"] == "classifier"
    assert "not data" in other.said and other.state.files == {}
    for name, content in (
        ("a.csv", table("a")),
        ("a.json", '{"data": [{"text": "x"}]}'),
        ("a.txt", "Note: x"),
    ):
        assert other.bring(name, content).state.files["data.source"].name == name


def test_an_empty_or_cut_off_file_or_link_is_called_that(page):
    notebook, script, link = (
        page.download(),
        page.download("script"),
        page.set({"lora.r": "8"}).answer["link"],
    )
    for name, content, code in [
        ("a.ipynb", b"", "empty_recipe"),
        ("a.yaml", b"\n", "empty_recipe"),
        ("a.ipynb", notebook[:9000], "cut_off_notebook"),
        ("a.py", script[:9000], "cut_off_script"),
        ("a.py", script[:-90], "cut_off_script"),
    ]:
        with refused(code):
            page.bring(name, content)
    for length in range(len(link)):
        with refused("cut_off_link" if length else "empty_link"):
            page.send(kind="link", text=link[:length])


@pytest.mark.parametrize("goal", PRESETS)
def test_the_command_and_the_yaml_of_the_recipe_tab_build_the_download(goal, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    targets = {"classifier": "query, value", "search": "all-linear"}.get(goal, "q_proj, v_proj")
    page.set({"goal": goal, "lora.r": "16", "lora.target_modules": targets, "extra": "data_seed: 7"})
    command = unescape(
        re.search("<pre>(.*)</pre>", command_panel(page.state.recipe(), ".ipynb", page.state), re.S)[1]
    )
    words = shlex.split(command)
    Path("recipe.yaml").write_text(page.answer["yaml"])
    assert main(words[1:]) == main(["build", "recipe.yaml", "-o", "again.ipynb"]) == 0
    assert Path(words[-1]).read_bytes() == Path("again.ipynb").read_bytes() == page.download()


def test_the_command_line_changes_a_goal_as_the_form_does(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("maths.ipynb").write_bytes(page.set({"goal": "maths", "lora.r": "16"}).download())
    assert main(["build", "maths.ipynb", "goal=text", "-o", "text.ipynb"]) == 0
    assert Path("text.ipynb").read_bytes() == page.set({"goal": "text"}).download()


def test_a_bundles_recipe_builds_in_its_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.bring("a.csv", table("a"), "data.source").bring("b.csv", table("b", 5), "data.eval_source")
    Path("job.zip").write_bytes(page.set({"data.prompt_template": "Q: {prompt}"}).download("bundle"))
    with zipfile.ZipFile("job.zip") as bundle:
        bundle.extractall()
    assert main(["build", "recipe.yaml", "-o", "again.ipynb"]) == 0
    assert rows_in(Path("again.ipynb").read_bytes()) == rows_in(page.download())
