"""In a random zip, every file and every row is used or left out with a reason, and no answer is wrong."""

import json
import random
from functools import cache

import pytest

from lora_kit import load_rows
from lora_kit.io.options import FileOptions, ReadOptions
from lora_kit.kinds.answering import read_new_rows
from lora_kit.kinds.dataset import Dataset
from lora_kit.media.store import media_of
from tests.support.tiny_media import as_csv, clip, picture, write_zip

LABELS = ["bus", "car", "freight_train", "passenger_train", "crash_test", "dev_kit", "7"]
SPLITS = [
    [""],
    ["train/", "test/"],
    ["Training/", "Validation/", "extra/"],
    ["train/", "train2/", "val/"],
    ["seg_train/seg_train/", "seg_test/seg_test/"],
]
TEST_FOLDERS = ("test/", "Validation/", "val/", "seg_test/seg_test/")
LAYOUTS = {
    "image": ["folders", "beside", "twin", "table", "ids", "lines", "mapping"],
    "audio": ["beside", "twin", "table", "ids", "lines", "mapping"],
    "labelled_texts": ["folders"],
}
STRAYS = {
    "README.md": "About.",
    "notes.pdf": "%PDF-",
    "old.zip": "PK",
    "weights.bin": "\0",
    "classes.csv": "id,name\n0,cat\n1,dog",
    "../above.png": "x",
}
SEEDS = range(150)


@cache
def content_of(kind, number):
    if kind == "labelled_texts":
        return f"This is the text {number}."
    return picture(size=(4, 4), seed=number) if kind == "image" else clip(300 + number, 0.05)


class Layout:
    """`answers` holds the right answer of each file that can be used, and `rows` counts those of any table."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.kind = kind = chance.choice(list(LAYOUTS))
        self.layout = layout = chance.choice(LAYOUTS[kind])
        top, splits = chance.choice(["", "my data/"]), chance.choice(SPLITS)
        labels, inner = chance.sample(LABELS, 3), chance.choice([[""], ["2023/", "2024/"], ["", "batch 2/"]])
        ending = {"image": ".png", "audio": ".wav", "labelled_texts": ".txt"}[kind]
        self.files, self.answers, self.tested, self.items, lines = {}, {}, set(), [], []
        for number in range(12 * len(splits)):
            split, label = splits[number % len(splits)], labels[number // len(splits) % 3]
            stem = f"{split}{label}/{chance.choice(inner)}f{number}"
            name, said = f"{top}media/{stem}{ending}", f"Number {number}, it says."
            fault = (
                chance.choice(["broken", "no answer", "gone", *[""] * 12])
                if number >= 3 * len(splits)
                else ""
            )
            if fault != "gone":
                self.files[name] = b"" if fault == "broken" else content_of(kind, number)
                self.items.append(name)
            if fault != "no answer" or layout == "folders":
                lines.append((name, stem, said))
                if fault in ("", "no answer"):
                    self.answers[name] = label if layout == "folders" else said
            self.tested |= {name} if split in TEST_FOLDERS else set()
        self.rows = None if layout in ("folders", "beside", "twin") else len(lines)
        self.files |= self.answer_files(top, lines, chance)
        self.files |= {name: STRAYS[name] for name in chance.sample(list(STRAYS), chance.randrange(4))}

    def answer_files(self, top, lines, chance):
        by_id = [(stem.rpartition("/")[2], said) for _, stem, said in lines]
        by_name = [(name.removeprefix(top), said) for name, _, said in lines]
        mark = chance.choice("| \t")
        return {
            "folders": {},
            "beside": {f"{top}media/{stem}.{chance.choice(['txt', 'lab'])}": said for _, stem, said in lines},
            "twin": {f"{top}texts/{stem}.txt": said for _, stem, said in lines},
            "table": {f"{top}metadata.csv": as_csv(("file_name", "text"), *by_name)},
            "ids": {f"{top}labels.csv": as_csv(("id", "sentence"), *by_id)},
            "lines": {f"{top}transcripts.txt": "\n".join(map(mark.join, by_id))},
            "mapping": {f"{top}captions.json": json.dumps(dict(by_name))},
        }[self.layout]

    def read(self, dataset):
        """Each row's file with its answer."""
        if self.kind != "labelled_texts":
            return {
                media_of(row["messages"])[0]["name"]: row["messages"][-1]["content"] for row in dataset.rows
            }
        names = {content: name for name, content in self.files.items()}
        return {names[row["messages"][0]["content"]]: row["messages"][-1]["content"] for row in dataset.rows}


def assert_accounted(layout, dataset):
    left_out = [name for names in dataset.files_left_out.values() for name in names]
    assert len(left_out) == len(set(left_out)) and set(left_out) <= layout.files.keys()
    assert dataset.files_used + len(left_out) == len(layout.files)
    return set(left_out)


@pytest.mark.parametrize("seed", SEEDS)
def test_training_data(seed, tmp_path):
    layout = Layout(seed)
    dataset = load_rows(write_zip(tmp_path / "a.zip", layout.files), layout.kind, quiet=True)
    test = dataset.test or Dataset("none")
    trained, measured = layout.read(dataset), layout.read(test)
    assert trained | measured == layout.answers and measured.keys() == layout.tested & layout.answers.keys()
    left_out = assert_accounted(layout, dataset)
    assert left_out & {*layout.items} == {*layout.items} - layout.answers.keys()
    if layout.rows:
        assert len(dataset.rows) + dataset.dropped + len(test.rows) + test.dropped == layout.rows
    warned = any(note.level == "warning" for note in dataset.notes + test.notes)
    assert warned or not left_out & {*layout.items}


@pytest.mark.parametrize("seed", SEEDS[:50])
def test_a_sample_of_evaluation_data(seed, tmp_path):
    layout = Layout(seed)
    path = write_zip(tmp_path / "a.zip", layout.files)
    dataset = load_rows(path, layout.kind, quiet=True, evaluation=True, max_rows=8, seed=seed)
    measured = layout.read(dataset)
    assert measured and measured.items() <= layout.answers.items()
    assert measured.keys() <= (layout.tested or {*layout.items})
    left_out = assert_accounted(layout, dataset)
    assert layout.kind == "labelled_texts" or left_out & {*layout.items} == {*layout.items} - measured.keys()


@pytest.mark.parametrize("seed", SEEDS[:80])
def test_rows_to_answer(seed, tmp_path):
    layout = Layout(seed)
    layout.files.pop("classes.csv", None)  # Beside texts, a table would be what is answered.
    write_zip(path := tmp_path / "a.zip", layout.files)
    mapping = "from_labelled_text", {"prompt": "text", "response": "label", "template": ""}
    if layout.kind != "labelled_texts":
        mapping = "from_media", {"template": "What is it?"}
    like = Dataset("rows", ReadOptions(kind=layout.kind), mapping=mapping)
    rows, notes = read_new_rows(path, like, FileOptions(), None)
    asked = [row for row in rows if not row["note"]]
    names = [(media_of(row["messages"]) or [{"name": row["cells"]["file_name"]}])[0]["name"] for row in asked]
    assert sorted(names) == sorted(name for name in layout.items if layout.files[name])
    told = " ".join([*(note.message for note in notes), *(row["note"] for row in rows)])
    assert all(name.rpartition("/")[2] in told for name in layout.items if name not in names)
