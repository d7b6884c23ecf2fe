"""What differs between a notebook and a script: where files are kept, and what is installed."""

from typing import Literal, NamedTuple

from ..catalog.stack import pinned_packages
from ..recipe.outputs import OutputOptions
from .draft import Draft
from .storage import export_route


class Delivery(NamedTuple):
    output: OutputOptions  # With `storage` settled.
    export_route: Literal["download", "drive", "hub"] | None
    exports_apart: bool  # From the checkpoints, so that a large export cannot cost them their place on Drive.
    needs_drive: bool  # The user asked for it, so the run stops without it.
    uses_drive: bool
    launches: bool  # A notebook that hands its training to several processes.
    kaggle: bool
    pins: list[str]


def plan_delivery(plan: Draft, script: bool) -> Delivery:
    recipe, selection, output = plan.recipe, plan.data.selection, plan.settings.output
    automatic, route = recipe.output.storage == "auto", None if script else export_route(plan)
    if script and automatic:  # A script cannot mount Drive.
        output = output.model_copy(update={"storage": "runtime"})
    private = [source for source in plan.sources.values() if source.kind == "private"]
    paths = [plan.private_new_rows, *(source.name for source in private)]
    needs_drive = recipe.output.storage == "drive" or any(
        path.startswith("/content/drive/") for path in paths
    )
    launches = recipe.processes > 1 and not script
    writes_workbook = any("stored" in row for row in selection.new_rows[:1])
    needed = {
        "gguf": output.ollama,
        "private_file": private or writes_workbook,
        "documents": selection.may_hold_documents,
        "launch": launches,
        "vllm": recipe.applies("generation.vllm_mode"),
    }
    extras = [*output.report_to, *plan.workload.extras, *(name for name in needed if needed[name])]
    return Delivery(
        output=output,
        export_route=route,
        exports_apart=automatic and output.storage == route == "drive",
        needs_drive=needs_drive,
        uses_drive=not script and (needs_drive or "drive" in (output.storage, route)),
        launches=launches,
        kaggle=recipe.on_kaggle and not script,
        pins=pinned_packages(dict.fromkeys(extras)),
    )
