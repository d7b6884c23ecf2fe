"""Pictures and clips, in each way that people bring them."""

import base64
import io
import json
import socket

import numpy
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from lora_kit.kinds.media import AUDIO, IMAGES
from lora_kit.media import images
from lora_kit.media.audio import open_audio
from lora_kit.media.images import check_image, open_image
from lora_kit.media.store import with_names
from notebook_builder import Recipe, check
from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import as_split, codes, said
from tests.support.samples import ROOT
from tests.support.tiny_media import as_csv, clip, colour_folders, picture, write_zip

RED, BLUE = picture("red"), picture("blue")
ASKED = [("[a.png] Which?", "red"), ("[b.png] Which?", "blue")]


@pytest.fixture
def load_zip(tmp_path):
    paths = (tmp_path / f"{number}.zip" for number in range(100))

    def load(files, evaluation=False, **options):
        path = write_zip(next(paths), files)
        return load_source(DataOptions(source=path, eval_source=path, **options), evaluation=evaluation)

    return load


def exchanges(source):
    return [
        tuple(with_names(turn["content"], {"messages": [turn]}) for turn in row["messages"])
        for row in source.rows
    ]


def as_lines(*records):
    return "\n".join(map(json.dumps, records))


def chat(*parts, answer):
    return {"messages": [{"role": "user", "content": list(parts)}, {"role": "assistant", "content": answer}]}


WHICH = {"type": "text", "text": "Which?"}
NAMED = (("a.png", "red"), ("b.png", "blue"))
TABLES = {
    "metadata.csv": as_csv(
        ("file_name", "question", "answer"), ("a.png", "Which?", "red"), ("b.png", "Which?", "blue")
    ),
    "labels.csv": "Image;Prompt;Response\r\n.\\A.PNG;Which?;red\r\n b.png;Which?;blue\r\n".encode("utf-16"),
    "metadata.jsonl": as_lines(
        *({"file_name": name, "prompt": "Which?", "label": label} for name, label in NAMED)
    ),
    "parts.jsonl": as_lines(
        *(chat({"type": "image", "image": name}, WHICH, answer=label) for name, label in NAMED)
    ),
    "trl.jsonl": as_lines(
        *(chat({"type": "image"}, WHICH, answer=label) | {"images": [name]} for name, label in NAMED)
    ),
    "llava.json": json.dumps(
        [
            {
                "image": name,
                "conversations": [
                    {"from": "human", "value": "<image>\nWhich?"},
                    {"from": "gpt", "value": label},
                ],
            }
            for name, label in NAMED
        ]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_each_way_to_name_the_files_gives_the_same_rows(load_zip, name):
    litter = {"__MACOSX/._a.png": "x", ".DS_Store": "x", "README.md": "About."}
    source = load_zip({name: TABLES[name], "a.png": RED, "b.png": BLUE} | litter)
    assert (source.shape, exchanges(source), said(source, "warning")) == ("image", ASKED, "")
    assert list(source.media.values()) == [RED, BLUE]


def test_embedded_pictures_in_parquet_and_in_messages(load):
    cells = [{"bytes": RED, "path": "a.png"}, {"bytes": BLUE, "path": "b.png"}]
    pyarrow.parquet.write_table(
        pyarrow.table({"image": cells, "question": ["Which?"] * 2, "answer": ["red", "blue"]}),
        file := io.BytesIO(),
    )
    assert exchanges(load(file.getvalue(), "rows.parquet")) == ASKED
    assert load(file.getvalue(), "rows.parquet", media_column="none").shape == "messages"
    parts = [
        {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64," + base64.b64encode(each).decode()},
        }
        for each in (RED, BLUE)
    ]
    source = load(as_lines(chat(parts[0], WHICH, parts[1], answer="Both.")), "rows.jsonl")
    assert list(source.media.values()) == [RED, BLUE]
    shown = IMAGES.as_record(source.rows[0])
    assert [part["type"] for part in shown["messages"][0]["content"]] == ["image", "text", "image"] and len(
        shown["images"]
    ) == 2


def test_a_folder_for_each_label_needs_no_prompt(load_zip, tmp_path):
    files = {f"colours/{name}": content for name, content in colour_folders(6).items()}
    source = load_zip(files)
    assert sorted(answer for _, answer in exchanges(source)) == [
        "blue",
        "blue",
        "green",
        "green",
        "red",
        "red",
    ]
    assert all(
        asked.endswith(" What does this image show? Answer with its label.") for asked, _ in exchanges(source)
    )
    for name, content in files.items():
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_bytes(content)
    assert load_source(DataOptions(source=str(tmp_path / "folder"))).rows == source.rows
    assert exchanges(load_zip(files, prompt_template="Colour {{s}}?"))[0][0].endswith("] Colour {s}?")


def test_train_and_test_folders_are_kept_apart(load_zip):
    files = {"train/red/a.png": RED, "train/blue/b.png": BLUE, "test/red/c.png": RED, "test/blue/d.png": BLUE}
    assert all("[train/" in asked for asked, _ in exchanges(load_zip(files)))
    assert [asked[:6] for asked, _ in exchanges(load_zip(files, evaluation=True))] == ["[test/"] * 2


def test_a_file_that_the_table_forgets_is_named(load_zip):
    table = {"metadata.csv": as_csv(("file_name", "answer"), ("a.png", "red")), "a.png": RED}
    assert "files_not_used" not in codes(load_zip(table), "warning")
    source = load_zip(table | {"b.png": BLUE})
    assert "'b.png'" in said(source, "warning") and list(source.files_left_out.values()) == [["b.png"]]


def test_a_text_file_beside_each_clip_is_its_transcript(load_zip):
    source = load_zip({"a.wav": clip(), "a.txt": "Hello there.\n", "b.wav": clip(500), "b.txt": "007"})
    assert [AUDIO.as_record(row) for row in source.rows] == [
        {"audio": "a.wav", "text": "Hello there."},
        {"audio": "b.wav", "text": "007"},
    ]


def test_files_with_no_answers_are_told_what_they_lack(load_zip):
    assert "media_without_answers" in codes(load_zip({"a.png": RED, "b.png": BLUE}), "error")


def test_each_bad_file_is_named_with_its_row_and_the_rest_are_used(load_zip, monkeypatch, tmp_path):
    monkeypatch.setattr(images, "MAX_PIXELS", 1_000_000)
    monkeypatch.setattr(socket, "socket", None)  # Nothing may be fetched.
    (tmp_path / "outside.png").write_bytes(RED)
    faults = {
        "gone.png": "is missing",
        "cut.jpg": "is broken",
        "huge.png": "million pixels",
        "../outside.png": "lies outside",
        str(tmp_path / "outside.png"): "lies outside",
        "http://127.0.0.1:9/a.png": "is an address",
    }
    Image.new("1", (1001, 1000)).save(huge := io.BytesIO(), "PNG")
    files = {
        "a.png": RED,
        "cut.jpg": picture(size=(200, 200), format="JPEG")[:-300],
        "huge.png": huge.getvalue(),
    }
    source = load_zip(
        files
        | {"metadata.csv": as_csv(("file_name", "text"), *((name, "A.") for name in ["a.png", *faults]))}
    )
    assert len(source.rows) == 1 and not said(source, "error")
    for line, (name, fault) in enumerate(faults.items(), 3):
        [reason] = [reason for reason, lines in source.left_out.items() if lines == [line]]
        assert name in reason and fault in reason


def test_a_long_clip_is_reported_and_not_cut(load_zip):
    files = {
        "a.wav": clip(seconds=30),
        "b.flac": clip(seconds=30.5, format="FLAC"),
        "c.m4a": b"\0\0\0 ftypM4A ",
    }
    source = load_zip(
        files | {"metadata.csv": as_csv(("file_name", "sentence"), *((name, "Hi.") for name in files))}
    )
    assert (source.shape, len(source.rows)) == ("audio", 1)
    assert "'b.flac' lasts 30.5 seconds" in said(
        source, "warning"
    ) and "'c.m4a' is broken, or is not WAV" in said(source, "warning")


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3", "OGG"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44_100, 2)])
def test_a_tone_keeps_its_pitch_and_length(format, rate, channels):
    sound = open_audio(clip(440, 1, rate, channels, format))
    assert sound.shape == pytest.approx((16_000,), abs=5) and sound.dtype == "float32"
    assert numpy.abs(numpy.fft.rfft(sound, 16_000)).argmax() == 440 and 0.45 < numpy.abs(sound).max() < 0.65


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_a_photo_is_turned_upright_also_where_it_is_shrunk():
    lying = Image.new("RGB", (3000, 1500), "blue")
    lying.paste("red", (0, 0, 1500, 1500))
    (exif := Image.Exif())[0x0112] = 6
    kept, size = check_image(saved(lying, "JPEG", exif=exif))
    upright = open_image(kept)
    assert size == {"width": 724, "height": 1448} and upright.size == (724, 1448)
    assert upright.getpixel((500, 100)) == pytest.approx((255, 0, 0), abs=5)
    assert check_image(kept)[0] == kept
    assert check_image(saved(lying, "JPEG"), 2048)[1] == {"width": 2896, "height": 1448}


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (saved(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG"), (255, 255, 255)),
        (saved(Image.new("LA", (8, 8), (0, 128)), "PNG"), (127, 127, 127)),
        (saved(Image.new("P", (8, 8), 0), "GIF", transparency=0), (255, 255, 255)),
        (saved(Image.new("L", (8, 8), 90), "JPEG"), (90, 90, 90)),
        (saved(Image.new("I;16", (8, 8), 90 * 257), "PNG"), (90, 90, 90)),
        (saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
    ],
    ids=range(6),
)
def test_a_picture_has_the_colour_that_a_viewer_shows(content, colour):
    assert open_image(content).getpixel((4, 4)) == pytest.approx(colour, abs=2)


def test_a_phones_heic_is_read_and_turned_once():
    """The file holds 64 by 32 pixels, red on the left, and says to turn them clockwise."""
    upright = open_image((ROOT / "tests/data/turned.heic").read_bytes())
    assert upright.size == (32, 64) and upright.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=10)


def test_the_questions_about_one_picture_stay_on_one_side(load_zip):
    files = colour_folders(20)
    lines = [(name, f"Question {n}?", f"Answer {n}.") for name in files for n in range(3)]
    rows = load_zip(files | {"metadata.csv": as_csv(("file_name", "question", "answer"), *lines)}).rows
    training, held_out = (
        {row["messages"][0]["media"][0]["key"] for row in side} for side in as_split(rows, "image")
    )
    assert (len(training), len(held_out)) == (18, 2)


def answers(source):
    return [answer for _, answer in exchanges(source)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cat/images/a.png": RED, "dog/images/b.png": BLUE}, ["cat", "dog"]),
        ({"cat/a.png": RED, "dog/b.png": BLUE, "classes.csv": "id,name\n0,cat\n1,dog"}, ["cat", "dog"]),
        ({"Training/cat/a.png": RED, "Training/dog/b.png": BLUE, "Testing/cat/c.png": RED}, ["cat", "dog"]),
        ({"train/bus/a.png": RED, "train/train/b.png": BLUE, "test/train/c.png": RED}, ["bus", "train"]),
        (
            {
                "my_test/seg_train/a/1.png": RED,
                "my_test/seg_train/b/2.png": BLUE,
                "my_test/seg_test/a/3.png": RED,
            },
            ["a", "b"],
        ),
        (
            {"anna/a.wav": clip(), "anna/A.TXT": "One.", "bo/b.wav": clip(500), "bo/b.txt": "Two."},
            ["One.", "Two."],
        ),
        (
            {"a.bmp": picture(format="BMP"), "a.json": '{"n": 1}', "b.png": BLUE, "b.json": "{}"},
            ['{"n": 1}', "{}"],
        ),
        (
            {"a.wav": clip(), "metadata.csv": "file_name,response,transcription\na.wav,Fine.,How are you?"},
            ["How are you?"],
        ),
        (
            {
                "img/a.png": RED,
                "metadata.csv": "file_name,text\nC:\\me\\img\\a.png,A\nset/img/a.png,B\nother/a.png,C",
            },
            ["A", "B"],
        ),
    ],
    ids=range(9),
)
def test_zips_as_people_make_them(load_zip, files, expected):
    assert answers(load_zip(files)) == expected


@pytest.mark.parametrize(
    ("files", "changes", "shape"),
    [
        (colour_folders(6) | {"DESCRIPTION.md": "Colours."}, {"goal": "images"}, "image"),
        ({"README.md": "The pump is oiled.", "logo.png": RED}, {"goal": "questions"}, "passages"),
        ({"pump.md": "The pump is oiled.", "pump.png": RED}, {"goal": "text"}, "text"),
        ({"README.md": "About.", "train.csv": "prompt,response\nHi,Ho"}, {}, "messages"),
        (
            {
                "a/README.md": "![](1.png) Oil it.",
                "a/1.png": RED,
                "b/README.md": "<img src=2.png>",
                "b/2.png": BLUE,
                "b/3.png": RED,
            },
            {"goal": "text"},
            "text",
        ),
    ],
    ids=range(5),
)
def test_a_zip_of_mixed_files_is_read_as_the_goal_needs(files, changes, shape, tmp_path, offline):
    recipe = Recipe.loads(
        "", [f"data.source={write_zip(tmp_path / 'a.zip', files)}", *map("=".join, changes.items())]
    )
    assert check(recipe).data.selection.train.shape == shape
