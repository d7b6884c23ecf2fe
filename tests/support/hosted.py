"""Stand-ins for the modules that only Colab and Kaggle have.

colab = StandInPlatform(tmp_path / "colab", "colab", secrets={"HF_TOKEN": "hf_ada"})
subprocess.run(command, env=os.environ | colab.environment())  # another process
with colab.entered(monkeypatch):  # this process
    ...
colab.calls  # ["secret HF_TOKEN", "mount", ...]: each is a moment when the user may see a dialog
"""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

STATE = """
import json
from pathlib import Path

HOME = Path(__file__).parent

def call(description):
    with (HOME / "calls.txt").open("a") as log:
        print(description, file=log)
    return json.loads((HOME / "state.json").read_text())
"""
USERDATA = """
from stand_in_state import call
from google.colab.errors import Error

class SecretNotFoundError(Error): pass
class NotebookAccessError(Error): pass
class TimeoutException(Error): pass

def get(key):
    state = call(f"secret {key}")
    if key not in state["secrets"]:
        raise SecretNotFoundError(key)
    if not state["consent"]:
        raise NotebookAccessError(key)
    return state["secrets"][key]
"""
DRIVE = """
from pathlib import Path
from stand_in_state import HOME, call
from google.colab.errors import Error

mounts = []

def mount(mountpoint, force_remount=False):
    if not call("mount")["consent"]:
        raise Error("credential propagation was unsuccessful")
    if not Path(mountpoint).exists():
        Path(mountpoint).symlink_to(HOME / "drive")
    mounts.append(Path(mountpoint))

def flush_and_unmount():
    call("flush")
    while mounts:
        mounts.pop().unlink(missing_ok=True)
"""
FILES = """
from pathlib import Path
from stand_in_state import HOME, call

def download(filename):
    call(f"download {Path(filename).name}")
    (HOME / "requested").unlink(missing_ok=True)
    (HOME / "requested").symlink_to(Path(filename).absolute())  # The browser reads it after the last cell.
"""
KAGGLE_SECRETS = """
from stand_in_state import call

class BackendError(Exception): pass

class UserSecretsClient:
    def get_secret(self, label):
        state = call(f"secret {label}")
        if label not in state["secrets"] or not state["consent"]:
            raise BackendError(f"No user secrets exist with label {label}")
        return state["secrets"][label]
"""
COLAB_FILES = {
    "stand_in_state.py": STATE,
    "google/colab/__init__.py": "",
    "google/colab/errors.py": "class Error(Exception): pass\n",
    "google/colab/userdata.py": USERDATA,
    "google/colab/drive.py": DRIVE,
    "google/colab/files.py": FILES,
}


class StandInPlatform:
    """`my_drive` outlives the runtime's folder, as the real one does."""

    def __init__(self, folder, name, secrets=None, consent=True):
        self.folder, self.name = Path(folder), name
        # Kaggle's image is built on Colab's and has its module and variable too.
        files = COLAB_FILES | ({"kaggle_secrets.py": KAGGLE_SECRETS} if name == "kaggle" else {})
        for path, source in (files | {"calls.txt": ""}).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(source)
        self.my_drive = self.folder / "drive" / "MyDrive"
        self.downloaded = self.folder / "requested"
        self.my_drive.mkdir(parents=True, exist_ok=True)
        self.set(secrets or {}, consent)

    def set(self, secrets, consent=True):
        (self.folder / "state.json").write_text(json.dumps({"secrets": secrets, "consent": consent}))

    @property
    def calls(self):
        return (self.folder / "calls.txt").read_text().splitlines()

    def environment(self):
        paths = os.pathsep.join(filter(None, [str(self.folder), os.environ.get("PYTHONPATH")]))
        variables = {"PYTHONPATH": paths, "COLAB_RELEASE_TAG": "stand-in"}
        return variables | ({"KAGGLE_KERNEL_RUN_TYPE": "Interactive"} if self.name == "kaggle" else {})

    @contextmanager
    def entered(self, monkeypatch):
        for name, value in self.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.syspath_prepend(self.folder)
        try:
            yield self
        finally:
            for name in list(sys.modules):
                if name.startswith(("google.colab", "kaggle_secrets", "stand_in_state")):
                    del sys.modules[name]
            if hasattr(sys.modules.get("google"), "colab"):
                del sys.modules["google"].colab
