"""The commands that need torch: training on this machine, answering a file, and the demo."""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import lora_kit

from .catalog.stack import pinned_packages
from .layout import PACKAGE, TEMPLATES
from .page_loader import import_page
from .recipe import RecipeError
from .render.script import Script


def require_extra() -> None:
    names = ["torch", *(pin.partition("==")[0] for pin in pinned_packages())]
    if missing := [name for name in names if not find_spec(name)]:
        # The installed package's own Python finds it by name, and so fetches no other of that name.
        package = "lora-notebook" if TEMPLATES.parent == PACKAGE else TEMPLATES.parent
        install = shlex.join([sys.executable, "-m", "pip", "install", f"{package}[run]"])
        message = f"This command needs {missing[0]} and more. Install them with: {install}"
        raise RecipeError.about("", message, code="extra_missing")


def find_gpu() -> str:
    """This machine's, as a value of hardware.gpu."""
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    gpu = torch.cuda.get_device_properties(0)
    return "T4" if gpu.name.endswith(" T4") else f"{gpu.total_memory / 2**30:.1f}"


def run_script(script: Script) -> int:
    """In a process of its own and in the working folder, where the recipe's paths start. Returns its status."""
    recipe = script.plan.recipe
    if recipe.processes > 1:
        message = "run uses one GPU. For several, build a script with -o train.py: it says how to start it."
        raise RecipeError.about("hardware.num_gpus", message, code="run_needs_one_process")
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as cleanup:
        (path := Path(temporary, "train.py")).write_bytes(script.content)
        selection = script.plan.data.selection
        # The script looks for its rows here.
        if selection.second_file and selection.packed and not (rows := Path(selection.second_file)).exists():
            cleanup.callback(rows.unlink, missing_ok=True)
            with rows.open("wb") as file:
                selection.packed.write_to(file)
        if subprocess.run([sys.executable, "-u", path]).returncode:
            return 1
    folder = Path(recipe.output.output_dir).expanduser()
    verdict = json.loads((folder / "report.json").read_bytes())["verdict"]["text"]
    print(f"\n{verdict}\n\nTry it with: lora-notebook demo {shlex.quote(str(folder))}")
    return 0


@contextmanager
def refusing(code: str) -> Iterator[None]:
    """lora_kit says what is wrong with a model or a file in a RuntimeError."""
    require_extra()
    lora_kit.prepare_runtime("", several_gpus=True, script=True)
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise RecipeError.about("", str(error), code=code) from None


def predict(model: str, source: Path, output: Path, changes: Mapping[str, object], **reading: object) -> None:
    with refusing("cannot_predict"):
        from lora_kit.infer.answer_file import check_paths

        check_paths(source, output)  # Before a download that may take minutes.
        predictor = lora_kit.load(model, **changes)  # type: ignore[arg-type]
        print(f"Wrote {lora_kit.predict_file(predictor, source, output, **reading)}.")  # type: ignore[arg-type]


def serve_demo(model: str, changes: Mapping[str, object], host: str, port: int | None) -> None:
    with refusing("cannot_serve"):
        import_page("demo").serve(lora_kit.load(model, **changes), host, port)  # type: ignore[arg-type]


def write_demo(model: str, changes: Mapping[str, object], folder: Path) -> None:
    with refusing("cannot_write"):
        from lora_kit.export.space import write_space
        from lora_kit.infer.sources import open_adapter

        adapter, config = open_adapter(model, **changes)
        write_space(adapter, config, TEMPLATES.with_name("components") / "demo.py", folder)
    if Path(config.base_model).is_dir():
        print(
            f"⚠️ A Space cannot reach the folder {config.base_model}. Name a copy on the Hub with --base-model."
        )
    print(f"Wrote {folder}. Upload its files to a new Gradio Space, or try it here with its app.py.")
