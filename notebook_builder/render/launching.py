"""The command that starts a script."""

import shlex

from ..plan.plan import Plan
from .literals import one_line


def launch_command(plan: Plan) -> str:
    """For several machines it is run on each, with MACHINE and MAIN_ADDRESS set."""
    recipe, name = plan.recipe, one_line(plan.script_name)
    script = shlex.quote(f"./{name}" if name.startswith("-") else name)
    if recipe.processes == 1:
        return f"python {script}"
    command = f"accelerate launch --multi_gpu --num_processes {recipe.processes}"
    if recipe.hardware.num_nodes > 1:
        command += f" --num_machines {recipe.hardware.num_nodes} --machine_rank $MACHINE"
        command += " --main_process_ip $MAIN_ADDRESS --main_process_port 29500"
    return f"{command} {script}"
