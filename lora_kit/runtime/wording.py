"""Advice that suits a notebook or a script, whichever is running."""

import os

SCRIPT_VARIABLE = "LORA_KIT_SCRIPT"  # prepare_runtime sets it.


def run_again() -> str:
    return "run the script again" if os.environ.get(SCRIPT_VARIABLE) else "Run all"
