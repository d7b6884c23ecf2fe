"""An environment like Colab's, and fresh copies of it."""

import os
import shutil
from pathlib import Path

from scripts.environments import KEPT, find_python, make_environment, pip_install, python_of

PINS = Path(__file__).with_name("colab.txt")


def colab_image():
    """Made once, and again after the pins change. Nothing runs in it."""
    image = KEPT / "colab"
    stamp = image / PINS.name
    if not stamp.exists() or stamp.read_bytes() != PINS.read_bytes():
        print(f"Installing Colab's packages in {image}: a download of 3 GB, once.", flush=True)
        pip_install(make_environment(image, find_python("3.13")), "--requirement", PINS)
        shutil.copy(PINS, stamp)
    return image


def fresh_runtime(folder):
    """A copy for an install cell to change. pip replaces files and never writes into one, so links will do."""
    shutil.copytree(colab_image(), folder, symlinks=True, copy_function=os.link)
    return python_of(folder)
