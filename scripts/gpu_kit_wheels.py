"""The packages of the GPU kit: which ones, what is cut out of them, and their archive."""

import hashlib
import io
import lzma
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from .environments import KEPT, ROOT, package_name

PYTHON, TORCH, CUDA = "3.12", "2.11.0", "13.0"  # The CUDA is that of PyPI's build of this torch.
CACHE = KEPT / "gpu-kit"
FORMAT = 3  # Raise it after a change to how a kept file is stored, so that the cache is written again.
XZ_FILTERS = [
    {"id": lzma.FILTER_X86},  # Makes machine code compress better.
    {"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**27, "nice_len": 128, "lc": 4, "pb": 0},
]
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 32))]
ONLY_FOR_THE_PAGE = ("gradio", "spaces", "starlette")
# No case reads a document.
NOT_IN_A_CASE = ("html-to-markdown", "mammoth", "pypdfium2", "selectolax", "semantic-text-splitter")
ALREADY_ON_COLAB = ("ipython", "matplotlib")  # So notebooks use them and do not install them.
# What their notebooks install. Labels would need scikit-learn, which is too large.
FOR_THE_CASES = ("av", "nltk", "jiwer", "llguidance", "pi-heif", "soundfile", "soxr", "unicode-rbnf")
NEVER_USED = (
    *("*/tests/*", "*.pyi", "*.pyx", "*.pxd", "*.pxi", "*.h", "*.a", "*.dist-info/sboms/*", "*.data/*"),
    # Downloads, and completion in an editor. Their metadata stays, so that pip finds nothing missing.
    *("hf_xet/*", "jedi/*", "parso/*", "jedi-*/RECORD"),
    # No case has a HEIC photo, an M4A recording, or a file that is not UTF-8.
    *("av/*", "av.libs/*"),
    *("pi_heif/*", "pi_heif.libs/*", "_pi_heif*", "chardet/*", "*__mypyc.*.so"),
    *("rapidfuzz/*.so", "wcwidth/*.so"),  # They have the same functions in Python.
    *("nltk/test/*", "nltk/app/*", "numpy/_core/_simd.*.so", "pyarrow/*_cpp_tests.*.so"),
    # Families that find objects or segment images, which no notebook loads.
    *(
        f"transformers/models/{name}/[mi]*_*.py"
        for name in (
            "sam*",
            "*det*",
            "*former*",
            "*dino*",
            "owl*",
            "*vit*",
            "*wav*",
            "seamless*",
            "*_omni*",
            "*_ocr*",
        )
    ),
    "transformers/models/*/modular_*.py",  # What the modeling files were generated from.
    # Remote storage, optional formats, and two copies of libarrow_python that nothing links to.
    *(f"pyarrow/*{part}*.so*" for part in ("flight", "azure", "gcs", "s3", "hdfs")),
    *(f"pyarrow/*{part}*.so*" for part in ("_orc", "encryption", "substrait")),
    *("pyarrow/include/*", "pyarrow/src/*", "pyarrow/libarrow_python.so", "pyarrow/libarrow_python.so.*.*"),
    # A plot of the loss needs one font, and no contours or window. Only PNG and JPEG are read, and no PDF is written.
    *("contourpy/*", "matplotlib/_qhull.*.so", "matplotlib/_tri.*.so", "matplotlib/backends/_tkagg.*.so"),
    "matplotlib/backends/web_backend/*",
    *(
        f"matplotlib/mpl-data/{part}/*"
        for part in ("sample_data", "images", "fonts/afm", "fonts/pdfcorefonts")
    ),
    *(
        f"matplotlib/mpl-data/fonts/ttf/{font}*.ttf"
        for font in ("STIX", "cm", "DejaVuSerif", "DejaVuSans[-MD]")
    ),
    *("fontTools/*.so", "fontTools/*.c", "fontTools/[!m]*/*"),
    *(f"PIL/_{part}.*.so" for part in ("avif", "webp", "imagingft", "imagingcms", "imagingtk")),
    *(
        f"pillow.libs/lib{part}*"
        for part in ("avif", "brotli", "freetype", "harfbuzz", "lcms", "png", "webp")
    ),
)
# Of Pygments' lexers, those that IPython imports, with what they import in turn.
LEXERS = (
    *("__init__", "_mapping", "special", "python", "shell", "html", "javascript", "perl", "ruby", "markup"),
    *("css", "_css_builtins", "data", "jvm", "lilypond", "_lilypond_builtins", "lisp", "_scheme_builtins"),
)


def requirements() -> list[str]:
    """What building a notebook and running it need, at the project's own versions."""

    def read(file: str) -> dict[str, str]:
        lines = [line.partition("#")[0].strip() for line in (ROOT / file).read_text().splitlines()]
        return {package_name(name[0]): line for line in lines if (name := re.match(r"\w[\w.-]*", line))}

    wanted = read("requirements.txt") | read("notebook_builder/catalog/stack.txt")
    pinned = read("requirements-run.txt") | read("requirements-dev.txt")
    wanted |= {name: name for name in ALREADY_ON_COLAB + FOR_THE_CASES}
    wanted |= {name: pinned[name] for name in wanted if name in pinned}  # A notebook refuses other versions.
    return [line for name, line in wanted.items() if name not in ONLY_FOR_THE_PAGE + NOT_IN_A_CASE]


def download_wheels() -> list[Path]:
    """Asks the registry again only after a requirement has changed."""
    folder = CACHE / f"wheels-{fingerprint(requirements(), PYTHON, TORCH, PLATFORMS)}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        print("Downloading the wheels.", flush=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            torch, wheels = _empty_torch(Path(scratch)), Path(scratch) / "wheels"
            target = ["--python-version", PYTHON, *(f"--platform={name}" for name in PLATFORMS)]
            pip = [sys.executable, "-m", "pip", "download", "-qq", "--disable-pip-version-check"]
            options = ["--only-binary=:all:", "--dest", str(wheels), *target]
            subprocess.run([*pip, *options, torch, *requirements()], check=True)
            (wheels / torch.name).unlink(missing_ok=True)
            wheels.rename(folder)
    return sorted(folder.glob("*.whl"))


def _empty_torch(folder: Path) -> Path:
    """With this as torch, pip resolves the rest without fetching gigabytes that the machine has."""
    path, info = folder / f"torch-{TORCH}-py3-none-any.whl", f"torch-{TORCH}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {TORCH}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    return path


def is_needed(file: str, cuda: str) -> bool:
    if binary := re.fullmatch(r"bitsandbytes/libbitsandbytes_(\w+)\.so", file):
        return binary[1] in ("cpu", "cuda" + cuda.replace(".", ""))
    if lexer := re.fullmatch(r"pygments/lexers/(\w+)\.py", file):
        return lexer[1] in LEXERS
    return not file.endswith("/") and not any(fnmatchcase(file, pattern) for pattern in NEVER_USED)


def without_symbols(content: bytes) -> bytes:
    """A compiled library with zeros in place of what only a debugger reads. Unlike `strip`, it moves nothing."""
    if not content.startswith(b"\x7fELF\x02\x01"):
        return content
    table, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", content, 0x28)
    sections = [struct.unpack_from("<I20xQQ", content, table + index * entry_size) for index in range(count)]
    blanked = bytearray(content)
    for name, start, size in sections:
        if content.startswith((b".symtab\0", b".strtab\0", b".debug_"), sections[names_index][1] + name):
            blanked[start : start + size] = bytes(size)
    return bytes(blanked)


def without_substrait(content: bytes) -> bytes:
    """All of pyarrow's binaries link to Substrait's library, and only the one that is cut calls it.

    In its place they name a library that they link to anyway. The padding keeps every offset.
    """
    return re.sub(rb"libarrow_substrait(\.so\.\d+\0)", b"libarrow_dataset\\1\0\0", content)


def needed_files(wheel: Path, cuda: str) -> list[str]:
    with zipfile.ZipFile(wheel) as source:
        files = [file for file in source.namelist() if is_needed(file, cuda)]
    if wheel.name.startswith("bitsandbytes-") and not any("bitsandbytes_cuda" in file for file in files):
        raise ValueError(f"bitsandbytes has no binary for CUDA {cuda}.")
    return files


def shrink(wheels: list[Path], cuda: str) -> Path:
    """The needed files as one tar.xz, which stores once the Rust, Cython and C++ runtimes that wheels share."""
    holders = {file: wheel for wheel in wheels for file in needed_files(wheel, cuda)}
    files = sorted(holders, key=lambda file: (Path(file).suffix, file))  # Like beside like.
    archive = CACHE / f"packages-{fingerprint([wheel.name for wheel in wheels], files, FORMAT)}.tar.xz"
    if archive.exists():
        return archive
    print("Compressing the wheels. This takes a few minutes, once.", flush=True)
    unfinished = archive.with_suffix(".unfinished")
    with ExitStack() as stack:
        sources = {wheel: stack.enter_context(zipfile.ZipFile(wheel)) for wheel in wheels}
        packed = stack.enter_context(lzma.open(unfinished, "wb", filters=XZ_FILTERS))
        tar = stack.enter_context(tarfile.open(None, "w", packed))
        for file in files:
            content, entry = without_symbols(sources[holders[file]].read(file)), tarfile.TarInfo(file)
            if fnmatchcase(file, "pyarrow/*.so*"):
                content = without_substrait(content)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return unfinished.replace(archive)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
