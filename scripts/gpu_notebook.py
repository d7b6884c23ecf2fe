"""The notebook that runs benchmarks/gpu_check.py on Colab."""

import nbformat

ABOUT = """\
# Check LoRA Notebook on a GPU

This builds the main recipes for the GPU that it finds, and runs each notebook. It records whether they ran,
the memory that they took beside the estimate, and the speed beside two plain TRL scripts. You get one file,
`gpu-report.json`, to send to the project.

It needs the project's source. Put the git address below, or leave it empty and upload a ZIP of the repository
when asked (`git archive -o source.zip HEAD`, or a git host's "Download ZIP"). Inside a checkout it needs
neither. Then choose **Runtime > Run all**. It downloads 21 GB of models, and needs no token."""
SETTINGS = """\
SOURCE = ""  # a git address, or the path of a ZIP
ARGUMENTS = []  # such as ["--only", "dpo", "speed"], or ["--offline"] for random weights"""
FETCH = """\
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECK = "benchmarks/gpu_check.py"
on_colab = "COLAB_RELEASE_TAG" in os.environ and "KAGGLE_KERNEL_RUN_TYPE" not in os.environ


def run(*command, folder=None):
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout:
            print(line, end="")
    return process.returncode


def fetch(source):
    if not source:
        for folder in (Path.cwd(), Path.cwd().parent):
            if (folder / CHECK).exists():
                return folder
        if not on_colab:
            raise RuntimeError("Set SOURCE to the repository's git address, or to a ZIP of it.")
        from google.colab import files

        print("Choose the ZIP of the repository.")
        source = next(iter(files.upload()), "")
    folder = Path(tempfile.mkdtemp())
    if source.lower().endswith(".zip") and Path(source).is_file():
        shutil.unpack_archive(source, folder, "zip")
    else:
        run("git", "clone", "--quiet", "--depth", "1", "--", source, folder)
    for found in folder.glob(f"**/{CHECK}"):
        return found.parents[1]
    raise RuntimeError(f"{source!r} is not LoRA Notebook's repository or a ZIP of it: it has no {CHECK}.")


checkout = fetch(SOURCE)"""
INSTALL = """\
lists = ["-r", "requirements.txt", "-r", "notebook_builder/catalog/stack.txt"]
if run(sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *lists, folder=checkout):
    raise RuntimeError("The install failed. Read the message above.")"""
CHECK = """\
report = Path("gpu-report.json").absolute()
report.unlink(missing_ok=True)
run(sys.executable, "-m", "benchmarks.gpu_check", "--output", report, *ARGUMENTS, folder=checkout)
if not report.exists():
    raise RuntimeError("The check did not start. Read the message above.")
if on_colab:
    from google.colab import files

    files.download(str(report))"""


def gpu_notebook() -> str:
    code = {"settings": SETTINGS, "fetch": FETCH, "install": INSTALL, "check": CHECK}
    cells = [nbformat.v4.new_markdown_cell(ABOUT, id="about")]
    cells += [nbformat.v4.new_code_cell(source, id=name) for name, source in code.items()]
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "accelerator": "GPU",
        "colab": {"gpuType": "T4", "provenance": []},
    }
    return nbformat.v4.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata)) + "\n"
