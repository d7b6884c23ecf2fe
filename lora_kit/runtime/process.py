"""What this process is: a notebook or a script, and the first of several or not."""

import os

SCRIPT_VARIABLE = "LORA_KIT_SCRIPT"  # prepare_runtime sets it.


def is_script() -> bool:
    return bool(os.environ.get(SCRIPT_VARIABLE))


def is_main() -> bool:
    """Whether this is the first process, or the only one."""
    return os.environ.get("RANK", "0") == "0"


def run_again() -> str:
    return "run the script again" if is_script() else "Run all"


def out_of_date(section: str) -> str:
    return f"Run the cell under “{section}” again, and those below: it is out of date."
