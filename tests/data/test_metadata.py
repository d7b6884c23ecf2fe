"""No picture or clip takes its metadata along when it travels, and each still looks or sounds the same."""

import base64
import gzip
import io
import json
import re
import zipfile

import numpy
import pytest
import soundfile
from PIL import Image, PngImagePlugin

from lora_kit.media.audio import open_audio
from lora_kit.media.images import open_image
from notebook_builder import check
from notebook_builder.data.media import new_store
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from tests.support.samples import ROOT, recipe_of
from tests.support.tiny_media import picture, voice_memo, write_zip

OWNER = "Ada Lovelace"
SECRET = OWNER.encode()
ARTIST, ORIENTATION, GPS, GPS_AREA = 0x013B, 0x0112, 0x8825, 0x001C


def photo(format, orientation=1, **options):
    """Red on the left and blue on the right, with the owner wherever the format has a place for it."""
    image = Image.new("RGB", (64, 32), "blue")
    image.paste("red", (0, 0, 32, 32))
    exif, text, file = Image.Exif(), PngImagePlugin.PngInfo(), io.BytesIO()
    exif.update({ARTIST: OWNER, ORIENTATION: orientation})
    exif.get_ifd(GPS)[GPS_AREA] = SECRET
    text.add_text("Author", OWNER)
    image.save(file, format, exif=exif.tobytes(), xmp=SECRET, comment=SECRET, pnginfo=text, **options)
    return file.getvalue()


def recording(format, subtype=None, rate=16_000, channels=1, comment=OWNER):
    tone = 0.5 * numpy.sin(numpy.arange(rate // 2) / 5)
    with soundfile.SoundFile(file := io.BytesIO(), "w", rate, channels, subtype, format=format) as sound:
        sound.artist, sound.comment = OWNER, comment
        sound.write(numpy.stack([tone] * channels, axis=1))
    return file.getvalue()


def stored(kind, content):
    store = new_store(kind)
    return store.files[store.add("file", content)["key"]]


def assert_stripped(kind, content):
    kept = stored(kind, content)
    assert SECRET in content and SECRET not in kept
    assert stored(kind, kept) == kept  # So a notebook's rows can be the data again.
    return kept


PICTURES = {
    "jpeg": (photo("JPEG") + SECRET, 0),
    "progressive": (photo("JPEG", progressive=True, restart_marker_blocks=1), 0),
    "png": (photo("PNG") + SECRET, 0),
    "tiff": (photo("TIFF"), 0),
    "gif": (photo("GIF"), 0),
    "lossless webp": (photo("WEBP", lossless=True), 0),
    "webp": (photo("WEBP"), 2),
    "avif": (photo("AVIF"), 2),
    "heic": ((ROOT / "tests/data/turned.heic").read_bytes() + b"\0\0\0\x14free" + SECRET, 2),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_loses_its_metadata_and_keeps_its_pixels(name):
    content, tolerance = PICTURES[name]
    before, after = (open_image(each) for each in (content, assert_stripped("image", content)))
    assert numpy.abs(numpy.asarray(before, int) - numpy.asarray(after, int)).mean() <= tolerance


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_turned_photo_stays_upright(format):
    upright = Image.open(io.BytesIO(assert_stripped("image", photo(format, orientation=6))))
    assert upright.size == (32, 64) and not upright.getexif()
    assert upright.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=10)


def test_a_picture_that_a_notebook_shows_has_no_metadata():
    assert SECRET not in open_image(photo("JPEG"))._repr_jpeg_()


CLIPS = {
    "wav": recording("WAV"),
    "float wav": recording("WAV", "FLOAT", 8000),
    "stereo flac": recording("FLAC", rate=44_100, channels=2),
    "mp3": recording("MP3", comment=OWNER * 30),
    "stereo mp3": recording("MP3", rate=44_100, channels=2),
    "vorbis": recording("OGG"),
    "opus": recording("OGG", "OPUS") + SECRET,
    "vorbis with tags on two pages": recording("OGG", comment=OWNER * 6000),
}


@pytest.mark.parametrize("name", CLIPS)
def test_a_clip_loses_its_tags_and_keeps_its_sound(name):
    kept = assert_stripped("audio", CLIPS[name])
    before, after = open_audio(CLIPS[name]), open_audio(kept)
    assert after[: len(before)] == pytest.approx(before, abs=1e-4) and len(after) - len(before) < 400
    assert len(kept) <= len(CLIPS[name])


def test_a_voice_memo_loses_its_tags():
    assert assert_stripped("audio", voice_memo(artist=OWNER)).startswith(b"fLaC")


def test_the_sample_clips_do_not_grow():
    with zipfile.ZipFile(ROOT / "notebook_builder/recipe/presets/sample-dictation.zip") as sample:
        assert len(stored("audio", sample.read("01.ogg"))) <= len(sample.read("01.ogg"))


def travelling_bytes(recipe):
    """The rows that go into a notebook, a script, a bundle or the second download, with all base64 decoded."""
    plan = check(recipe)
    assert not plan.errors
    rows = gzip.decompress(plan.data.selection.packed.content)
    assert len(json.loads(rows)["media"]) == 3
    encoded = re.findall(rb'base64(?:":"|,)([A-Za-z0-9+/]+)', rows)
    return rows + b"".join(base64.b64decode(each + b"==") for each in encoded)


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_nothing_that_travels_holds_metadata(kind, tmp_path, offline):
    changes = {"model.id": VISION_MODEL if kind == "image" else SPEECH_MODEL}
    for at, key in enumerate(["data.source", "data.eval_source", "predict.source"]):
        if kind == "image":
            files = {"a.jpg": picture(format="JPEG", seed=at, comment=SECRET)}
        else:
            files = {"a.wav": recording("WAV", rate=8000 + at)}
        changes[key] = write_zip(tmp_path / f"{at}.zip", files | {"a.txt": f"Number {at}."})
    assert SECRET not in travelling_bytes(recipe_of(changes))


def test_nor_does_a_picture_inside_a_conversation(tmp_path, offline):
    changes = {"model.id": VISION_MODEL}
    for at, key in enumerate(["data.source", "data.eval_source", "predict.source"]):
        content = base64.b64encode(picture(format="JPEG", seed=at, comment=SECRET)).decode()
        image = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{content}"}}
        turns = [{"role": "user", "content": [image]}, {"role": "assistant", "content": f"Number {at}."}]
        (path := tmp_path / f"{at}.jsonl").write_text(json.dumps({"messages": turns}))
        changes[key] = str(path)
    assert SECRET not in travelling_bytes(recipe_of(changes))
