"""Time and peak memory of reading photos and audio, and of refusing what is past a limit.

python -m benchmarks.media_scale [photos N | clips HOURS | recordings HOURS | limits]

With no arguments it runs all, and needs 25 GB of disk.
"""

import io
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy
import soundfile
from PIL import Image

from lora_kit.io.archives import MAX_FILES, MAX_TOTAL_BYTES
from lora_kit.media.audio import MAX_HOURS
from lora_kit.media.recordings import MAX_RECORDING_BYTES
from lora_kit.media.store import MAX_MEDIA_BYTES

MODELS = {"image": "HuggingFaceTB/SmolVLM-256M-Instruct", "audio": "openai/whisper-tiny"}
RATE, CLIP_SECONDS = 44_100, 10
MEMORY_CAP = 10**9
REPORT_PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""
# What a notebook's Data cell does with a path on Drive, and with the second download.
READ_IN_NOTEBOOK = "import sys, lora_kit; print(len(lora_kit.load_rows(*sys.argv[1:]).rows))"
UNPACK_IN_NOTEBOOK = """
import re, sys, lora_kit as kit
carried = kit.find_rows(*re.search(r'find_rows\\(\\s*"(.*?)",\\s*"(.*?)"', open("train.py").read()).groups())
print(len(kit.MediaStore(getattr(kit, "check_" + sys.argv[1]), carried["media"]).files))
"""

Files = Iterable[tuple[str, bytes]]


def photos(count: int) -> Files:
    """One grainy JPEG of 12 megapixels. Each copy has other quantization tables, and so other pixels."""
    chance = numpy.random.default_rng(0)
    shapes = Image.fromarray(chance.integers(0, 256, (96, 128, 3), numpy.uint8)).resize((4032, 3024))
    grain = Image.fromarray(chance.integers(0, 256, (1512, 2016), numpy.uint8)).resize(shapes.size)
    Image.blend(shapes, grain.convert("RGB"), 0.1).save(file := io.BytesIO(), "JPEG", quality=90)
    content = bytearray(file.getvalue())
    table = content.index(b"\xff\xdb") + 6
    for number in range(count):
        content[table : table + 5] = [2 + int(digit) // 2 + int(digit) % 2 * 5 for digit in f"{number:05}"]
        yield f"label {'abcde'[number % 5]}/IMG_{number}.jpg", bytes(content)


def noise(seconds: int) -> numpy.ndarray:
    return numpy.random.default_rng(0).integers(-1000, 1000, seconds * RATE, numpy.int16)


def as_wav(samples: numpy.ndarray, rate: int = RATE) -> bytes:
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
    return file.getvalue()


def clips(hours: int) -> Files:
    samples = noise(CLIP_SECONDS)
    for number in range(hours * 3600 // CLIP_SECONDS):
        yield f"clips/{number}.wav", as_wav(numpy.roll(samples, number))
        yield f"clips/{number}.txt", f"This is the clip with the number {number}.".encode()


def recordings(hours: int) -> Files:
    """Of an hour each, with a subtitle every five seconds."""
    samples = noise(3600)
    for number in range(hours):
        yield f"{number}.wav", as_wav(numpy.roll(samples, number))
        times = [f"{at // 60:02}:{at % 60:02}.000" for at in range(0, 3605, 5)]
        cues = (f"{times[at]} --> {times[at + 1]}\nLine {at} of talk {number}." for at in range(720))
        yield f"{number}.vtt", "\n\n".join(["WEBVTT", *cues]).encode()


def write(path: Path, files: Files) -> Path:
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files:
                archive.writestr(name, content)
        return path
    for name, content in files:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def measure(folder: Path, *arguments: str) -> tuple[str, str]:
    """The CPU seconds and the peak memory of a Python that runs under the cap, and the last that it printed."""
    process = subprocess.Popen(
        [sys.executable, "-c", f"{REPORT_PEAK}\n{arguments[0]}", *arguments[1:]],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path.cwd()), "OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    *_, said, kibibytes = process.stdout.read().splitlines() if process.stdout else []
    usage = os.wait4(process.pid, 0)[2]
    return f"{usage.ru_utime + usage.ru_stime:,.1f} | {int(kibibytes) / 1024:,.0f}", said


def read(make: Callable[[int], Files], amount: int) -> None:
    kind = "image" if make is photos else "audio"
    with tempfile.TemporaryDirectory() as name:
        source = write(Path(name, "data.zip"), make(amount))
        what = f"| {amount:,} {make.__name__}, {source.stat().st_size / 1e9:.1f} GB"
        command = ["build", f"model.id={MODELS[kind]}", f"data.source={source}", "-o", "train.py"]
        figures, said = measure(Path(name), "from notebook_builder.cli import main; main()", *command)
        sizes = [f"{each.stat().st_size / 1e6:,.0f} MB" for each in Path(name).glob("data-*.gz")]
        print(f"{what} | build, from a zip | {figures} | {''.join(sizes) or said} |", flush=True)
        figures, said = measure(Path(name), UNPACK_IN_NOTEBOOK, kind)
        print(f"{what} | notebook, from the second download | {figures} | {said} files |", flush=True)
    with tempfile.TemporaryDirectory() as name:
        figures, said = measure(
            Path(name), READ_IN_NOTEBOOK, str(write(Path(name, "data"), make(amount))), kind
        )
        print(f"{what} | notebook, from a folder | {figures} | {said} rows |", flush=True)


def past_limits(folder: Path) -> Iterator[tuple[str, Path, str]]:
    """What is past a limit, where it is, and its kind. The large files are sparse."""

    def padded(name: str, size: int, files: Files) -> Path:
        path = write(folder / name, files := list(files))
        os.truncate(path / files[0][0], size)
        return path

    yield "Files", write(folder / "many.zip", ((f"{n}.png", b"") for n in range(MAX_FILES + 1))), "image"
    yield "Bytes in all", padded("all", MAX_TOTAL_BYTES + 1, [("a.png", b"")]), "image"
    yield (
        "Bytes of an image",
        padded("image", MAX_MEDIA_BYTES + 1, [("a.png", b""), ("a.txt", b"A")]),
        "image",
    )
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    yield "Pixels", write(folder / "pixels", [("a.png", huge.getvalue()), ("a.txt", b"A")]), "image"
    yield (
        "Seconds of a clip",
        write(folder / "clip", [("a.wav", as_wav(noise(500))), ("a.txt", b"A")]),
        "audio",
    )
    subtitles = ("a.vtt", b"WEBVTT\n\n00:00.000 --> 00:01.000\nA")
    yield (
        "Bytes of a recording",
        padded("bytes", MAX_RECORDING_BYTES + 1, [("a.wav", b""), subtitles]),
        "audio",
    )
    long = as_wav(numpy.zeros(100 * 3600 * (MAX_HOURS + 1), numpy.int16), rate=100)
    yield "Hours of a recording", write(folder / "hours", [("a.wav", long), subtitles]), "audio"


def limits() -> None:
    with tempfile.TemporaryDirectory() as name:
        for what, path, kind in past_limits(Path(name)):
            figures, said = measure(Path(name), READ_IN_NOTEBOOK, str(path), kind)
            print(f"| {what} | refusing | {figures} | {said} |", flush=True)


def main() -> None:
    makers = {each.__name__: each for each in (photos, clips, recordings)}
    print("| Input | Step | CPU seconds | Peak MiB | Result |\n|---|---|---|---|---|")
    every = [
        ("photos", 500),
        ("photos", 5000),
        ("clips", 2),
        ("clips", 20),
        ("recordings", 2),
        ("recordings", 20),
    ]
    for name, amount in [(sys.argv[1], int(sys.argv[2]))] if sys.argv[2:] else [] if sys.argv[1:] else every:
        read(makers[name], amount)
    if not sys.argv[2:]:
        limits()


if __name__ == "__main__":
    main()
