"""Where the answers to images and audio are found, how recordings are cut, and zips of tables."""

import io
import json
import pickle
import zipfile

import numpy
import pytest
import soundfile

from lora_kit import MediaStore, check_audio, find_rows, load_rows
from lora_kit.io.embedded_data import PackedRows
from lora_kit.kinds.known import kind_of
from lora_kit.media import audio
from lora_kit.media.audio import open_audio
from lora_kit.media.store import media_of
from notebook_builder import build, check
from notebook_builder.recipe.media import SPEECH_MODEL
from tests.data.rows import jsonl, pairs
from tests.support.samples import recipe_of
from tests.support.tiny_media import as_csv, clip, colour_folders, picture, tones, voice_memo, write_zip

A, B, C = (picture(seed=seed) for seed in range(3))
SPEAKERS = {"anna/a1.wav": clip(300), "bo/b2.wav": clip(400)}


@pytest.fixture
def load_zip(tmp_path):
    return lambda files, kind, **options: load_rows(
        write_zip(tmp_path / "a.zip", files), kind, quiet=True, **options
    )


def answers(dataset):
    return [row["messages"][-1]["content"] for row in dataset.rows]


def codes(dataset, level):
    return [note.code for note in [*dataset.notes, *kind_of(dataset).check(dataset)] if note.level == level]


def subtitles(*cues):
    return "\n".join(
        f"{n}\n00:00:{a:02},000 --> 00:00:{b:02},000\n{text}\n" for n, (a, b, text) in enumerate(cues, 1)
    )


@pytest.mark.parametrize(
    "files",
    [
        {"transcripts.txt": "a1.wav: One, he said.\nb2.wav: Two."},
        {"text": "a1 One, he said.\nb2 Two."},
        {"list.csv": 'a1,"One, he said."\nb2,Two.'},
        {"list.txt": "anna/a1.wav|0|One, he said.\nbo/b2.wav|1|Two."},
        {"a.tsv": "client_id\tpath\tsentence\nx\ta1.mp3\tOne, he said.\ny\tb2.mp3\tTwo."},
        {"anna/a1.json": '{"text": " One, he said."}', "bo/b2.wav.txt": "Two."},
        {"anna/a1.en.vtt": "WEBVTT\n\n00:00.000 --> 00:00.300\n<v A>One,\nhe said.", "bo/b2.lab": "Two."},
        {"anna/a1.srt": subtitles((0, 1, "Won")), "anna/a1.txt": "One, he said.", "bo/b2.txt": "Two."},
        {"anna/words.txt": "One, he said.", "bo/words.txt": "Two."},
        {"a.csv": 'audio,start,end,text\na1.wav,48000,52800,"One, he said."\nb2.wav,71.2,71.5,Two.'},
        {
            "a.jsonl": jsonl(
                *(
                    {"audios": [name], "messages": [{"role": "assistant", "content": text}]}
                    for name, text in zip(SPEAKERS, ["One, he said.", "Two."], strict=True)
                )
            )
        },
    ],
    ids=range(11),
)
def test_transcripts_are_found_in_each_form(load_zip, files):
    assert answers(load_zip(SPEAKERS | files, "audio")) == ["One, he said.", "Two."]


@pytest.mark.parametrize("kind", ["audio", "auto"])
def test_a_folders_name_is_no_transcript_unless_it_is_asked_for(load_zip, kind):
    assert codes(load_zip(SPEAKERS, kind), "error") == ["media_without_answers"]
    assert answers(load_zip(SPEAKERS, kind, response_column="label")) == ["anna", "bo"]


def test_a_line_whose_clip_is_missing_is_no_header(load_zip):
    dataset = load_zip(SPEAKERS | {"metadata.csv": "z9|Gone.\na1|One.\nb2|Two."}, "audio")
    assert answers(dataset) == ["One.", "Two."] and list(dataset.left_out.values()) == [[1]]


@pytest.mark.parametrize(
    "files",
    [
        {"cat/a1.xml": "<a/>", "dog/b2.xml": "<b/>"},
        {"boxes.xml": '<image name="a1.png"/><image name="b2.png"/>'},
        {"a.json": json.dumps({"images": [{"file_name": "a1.png"}], "annotations": [{"bbox": [1]}]})},
    ],
    ids=range(3),
)
def test_folders_are_no_labels_while_a_file_about_the_images_is_unread(load_zip, files):
    files |= {"cat/a1.png": A, "dog/b2.png": B}
    [note] = load_zip(files, "image").notes
    assert (note.code, note.level) == ("answers_not_read", "error")
    assert answers(load_zip(files, "image", **next(iter(note.choices.values())))) == ["cat", "dog"]


def donut(name, truth):
    return {"file_name": name, "ground_truth": json.dumps(truth)}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"captions.txt": "image,caption\na1.png,One.\nb2.png,Two."}, ["One.", "Two."]),
        ({"token.txt": "a1.png#0\tOne.\na1.png#1\tUno.\nb2.png#0\tTwo."}, ["One.", "Uno.", "Two."]),
        ({"meta.json": '{"a1": {"caption": "One."}, "b2": {"caption": "Two."}}'}, ["One.", "Two."]),
        ({"_classes.csv": "filename, mug, jug\na1.png, 1, 1\nb2.png, 0, 0"}, ["mug; jug", "[]"]),
        ({"part.csv": "id,kind\nx7,p\nx8,q\nx9,r\na1,mug\nb2,jug"}, ["mug", "jug"]),
        (
            {"sizes.csv": "file,width\na1.png,3\nb2.png,4", "train.txt": "name\ncat/a1\ndog/b2"},
            ["cat", "dog"],
        ),
        ({"cat/a1.mov": "x", "dog/b2.xmp": "x"}, ["cat", "dog"]),
        ({"metadata.jsonl": jsonl(donut("a1.png", {"gt_parse": {"n": 1}, "meta": {}}))}, ['{"n": 1}']),
        (
            {
                "metadata.jsonl": jsonl(
                    donut("a1.png", {"gt_parses": [{"question": q, "answer": q * 2} for q in "xy"]})
                )
            },
            ["xx", "yy"],
        ),
        (
            {
                "coco.json": json.dumps(
                    {
                        "images": [{"id": 7, "file_name": "b2.png"}],
                        "annotations": [{"image_id": 7, "caption": "Two."}],
                    }
                )
            },
            ["Two."],
        ),
    ],
    ids=range(10),
)
def test_answers_to_images_are_found_in_each_form(load_zip, files, expected):
    assert answers(load_zip({"cat/a1.png": A, "dog/b2.png": B} | files, "image")) == expected


def test_ids_go_to_the_folder_that_their_table_is_named_like(load_zip):
    files = {"train_images/1.png": A, "train_images/2.png": B, "test_images/1.png": C}
    tables = {"train.csv": "id,label\n1,mug\n2,jug", "sample_submission.csv": "id,label\n1,mug"}
    dataset = load_zip(files | tables, "image")
    assert [media_of(row["messages"])[0]["name"] for row in dataset.rows] == [*files][:2] and not dataset.test


def test_a_text_in_a_twin_folder_goes_only_to_its_own_image(load_zip):
    files = {
        "images/cat/2.png": A,
        "images/dog/1.png": B,
        "texts/cat/1.txt": "Gone.",
        "texts/dog/1.txt": "Dog.",
    }
    assert answers(load_zip(files | {"texts/cat/2.txt": "Cat."}, "image")) == ["Cat.", "Dog."]


def test_boxes_are_no_captions(load_zip):
    dataset = load_zip({"images/1.png": A, "labels/1.txt": "0 0.5 0.5 0.25 0.1\n"}, "image")
    assert codes(dataset, "error") == ["no_usable_rows"] and len(dataset.files_left_out) == 1


def test_a_column_may_name_the_split(load_zip):
    table = "file_name,text,split\na.png,One.,train\nb.png,Two.,test\nc.png,Three.,train"
    dataset = load_zip({"a.png": A, "b.png": B, "c.png": C, "metadata.csv": table}, "image")
    assert (answers(dataset), answers(dataset.test)) == (["One.", "Three."], ["Two."])


def test_labels_that_are_named_like_splits_stay_labels(load_zip):
    names = ["bus", "car", "test", "train"]
    dataset = load_zip({f"{name}/1.png": picture(seed=at) for at, name in enumerate(names)}, "image")
    assert answers(dataset) == names and not dataset.test


def test_where_two_levels_of_folders_could_be_the_labels_both_are_offered(load_zip):
    files = {"pets/cat/1.png": A, "pets/dog/2.png": B, "cars/van/3.png": C}
    dataset = load_zip(files, "image")
    [[changes]] = [note.choices.values() for note in dataset.notes]
    assert answers(dataset) == ["van", "cat", "dog"]
    outer = load_zip(files, "image", **changes)
    assert answers(outer) == ["cars", "pets", "pets"] and not outer.notes


def test_a_stray_text_file_and_a_folder_of_pdfs_are_named(load_zip):
    dataset = load_zip(colour_folders(12) | {"red/0.txt": "Retake.", "invoice/1.pdf": "%PDF-"}, "image")
    assert len(dataset.rows) == 12 and codes(dataset, "warning") == ["files_not_used"] * 2
    assert sorted(dataset.files_left_out.values()) == [["invoice/1.pdf"], ["red/0.txt"]]


def test_the_same_image_under_two_labels_is_a_warning_and_two_captions_are_none(load_zip):
    assert codes(load_zip({"cat/1.png": A, "dog/2.png": A}, "image"), "warning") == ["conflicting_answers"]
    assert not codes(
        load_zip({"a.png": A, "metadata.csv": "file_name,text\na.png,One.\na.png,Uno."}, "image"), "warning"
    )


def talk(format="WAV"):
    """A minute whose pitch rises every ten seconds: 300, 400 and so on."""
    seconds = numpy.arange(60 * 8000) / 8000
    soundfile.write(
        file := io.BytesIO(),
        numpy.sin(2 * numpy.pi * (300 + seconds // 10 * 100) * seconds) / 2,
        8000,
        format=format,
    )
    return file.getvalue()


def heard(dataset):
    sounds = (open_audio(dataset.media[media_of(row["messages"])[0]["key"]]) for row in dataset.rows)
    return [(round(len(each) / 16_000), numpy.abs(numpy.fft.rfft(each[:16_000])).argmax()) for each in sounds]


SEGMENTS = [
    {"start": 1, "end": 4, "text": "One"},
    {"start": 4, "end": 9, "text": "two."},
    {"start": 41, "end": 45, "text": "Three."},
]


@pytest.mark.parametrize(
    "files",
    [
        {"talk.srt": subtitles((1, 4, "<i>One</i>"), (4, 9, "two."), (41, 45, "Three."))},
        {"talk.json": json.dumps({"text": "All.", "segments": SEGMENTS})},
        {
            "a.csv": "file,start,end,text\ntalk.flac,0:01,0:09,One two.\n"
            "talk.flac,0:41,0:45,Three.\ntalk.flac,1:10,1:12,Late."
        },
        {"a.csv": "file,start_ms,end_ms,text\ntalk.flac,1000,9000,One two.\ntalk.flac,41000,45000,Three."},
        {
            "a.csv": "file,offset,duration,text\ntalk.flac,1,8,One two.\ntalk.flac,41,4,Three.\ntalk.flac,0,50,Long."
        },
    ],
    ids=range(5),
)
def test_a_long_recording_is_cut_by_its_times(load_zip, files):
    dataset = load_zip({"talk.flac": talk("FLAC")} | files, "audio")
    assert answers(dataset) == ["One two.", "Three."] and heard(dataset) == [(8, 300), (4, 700)]
    assert (dataset.files_used, dataset.files_left_out) == (2, {})


def test_a_recording_past_the_limit_is_refused(load_zip, monkeypatch):
    monkeypatch.setattr(audio, "MAX_HOURS", 0.01)
    assert codes(load_zip({"talk.wav": talk(), "talk.srt": subtitles((1, 4, "One"))}, "audio"), "error") == [
        "no_usable_rows"
    ]


@pytest.mark.parametrize("format", ["ipod", "adts"])
def test_a_phones_recording_keeps_its_pitch_and_length(format):
    sound = open_audio(voice_memo(1, format))
    assert (
        len(sound) == pytest.approx(16_000, abs=800)
        and numpy.abs(numpy.fft.rfft(sound, 16_000)).argmax() == 440
    )


def test_a_clip_that_was_cut_off_is_left_out(load_zip):
    whole, said = clip(seconds=10), "This sentence takes some time to say. " * 4
    streamed = whole[:4] + b"\xff" * 4 + whole[8:]
    clips = {
        "whole": whole,
        "streamed": streamed,
        "copied": whole[: len(whole) // 2],
        "trimmed": clip(seconds=1),
    }
    files = {f"{name}.wav": content for name, content in clips.items()}
    dataset = load_zip(files | {f"{name}.txt": said for name in clips}, "audio")
    assert [media_of(row["messages"])[0]["name"] for row in dataset.rows] == ["streamed.wav", "whole.wav"]


def test_only_the_sample_is_decoded(tmp_path, offline):
    recipe = recipe_of(
        {
            "model.id": SPEECH_MODEL,
            "data.source": write_zip(tmp_path / "a.zip", tones(60)),
            "data.max_rows": 25,
        }
    )
    train = check(recipe).data.selection.train
    assert len(train.rows) == len(train.media) == 25


def test_a_second_download_brings_its_files_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, rows = {"a": b"\n\0one", "b": b"two"}, [{"text": "Two\nlines"}]
    packed = PackedRows({"train": rows}, files.items())
    (tmp_path / "data-1.json.gz").write_bytes(packed.content)
    carried = find_rows("data-1.json.gz", packed.checksum)
    assert carried["train"] == rows and not isinstance(carried["media"], list)
    store = MediaStore(check_audio, carried["media"])
    assert store.files == files and pickle.loads(pickle.dumps(store)).files == files


TRAIN = as_csv(("text", "label"), *((f"Text {n}", "ab"[n % 2]) for n in range(30)))


@pytest.mark.usefixtures("offline")
def test_a_zip_of_train_and_test_tables_is_read_as_both(tmp_path):
    files = {
        "d/train.csv": TRAIN,
        "d/test.csv": "text,label\nNew,a",
        "d/README.md": "About.",
        "d/extra.csv": TRAIN,
    }
    path = write_zip(tmp_path / "a.zip", files)
    selection = build(recipe_of({"method": "classify", "data.source": path})).plan.data.selection
    assert (len(selection.rows), pairs(selection.evaluation)) == (30, [("New", "a")])
    assert sorted(selection.train.files_left_out.values()) == [["d/README.md"], ["d/extra.csv"]]


def test_a_test_table_without_answers_is_not_measured_on(load_zip):
    dataset = load_zip({"train.csv": TRAIN, "test.csv": "id,text\n1,New"}, "labelled_texts")
    assert (
        len(dataset.rows) == 30
        and not dataset.test
        and list(dataset.files_left_out.values()) == [["test.csv"]]
    )


def test_numbered_tables_are_joined_and_rivals_are_refused(load_zip):
    assert len(load_zip({"part1.csv": TRAIN, "part2.csv": TRAIN}, "labelled_texts").rows) == 60
    assert codes(load_zip({"old.csv": TRAIN, "new.csv": TRAIN}, "labelled_texts"), "error") == [
        "several_tables"
    ]


def test_a_zip_of_zips_is_read(load_zip):
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as export:
        export.writestr("page.md", "The pump is oiled.")
    assert [row["document"] for row in load_zip({"Part-1.zip": inner.getvalue()}, "text").rows] == [
        "Part-1/page.md"
    ]
