"""A process that has only a run's zip file, and none of the packages that its README does not list."""

import json
import os
import re
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

NOT_LISTED = "notebook_builder trl datasets sklearn scipy pandas nltk jiwer IPython gradio matplotlib"


def start_home(environment):
    """Tests share it, since importing the libraries takes longest."""
    return ProcessPoolExecutor(1, get_context("spawn"), _set_up, [environment])


def _set_up(environment):
    os.environ.update(environment)
    sys.modules.update(dict.fromkeys(NOT_LISTED.split()))


def follow_readme(archive, expression, files):
    """Runs the README's code, and returns the expression's value with its model as `answer`."""
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(archive).extractall(folder)
        os.chdir(folder)
        for name, content in files.items():
            Path(name).write_bytes(content)
        for name in [name for name in sys.modules if name.partition(".")[0] == "lora_kit"]:
            del sys.modules[name]
        sys.path.insert(0, folder)
        exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.S)[1], names := {})
        assert names["lora_kit"].__file__.startswith(folder)
        value = eval(expression, {"answer": names["model"], "kit": names["lora_kit"]})
        return json.loads(json.dumps(value, default=str))
