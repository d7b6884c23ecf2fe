"""What to do with a download, given the plan."""

from collections.abc import Iterator

from markupsafe import Markup

from notebook_builder.plan.checks.scale import check_notebook
from notebook_builder.plan.plan import Plan
from notebook_builder.render.launching import launch_command

LINK = '<a href="{}" target="_blank" rel="noopener">{}</a>'
COLAB = Markup(f"Open {LINK.format('https://colab.research.google.com/', 'Colab')}: File › Upload notebook")
KAGGLE = Markup(
    f"Open a new notebook on {LINK.format('https://www.kaggle.com/code', 'Kaggle')}: File › Import Notebook"
)
JUPYTER = Markup("Open it in Jupyter on the machine that is to train")
BUNDLE = Markup("Unpack it where it is to run")
DATA = Markup('<button class="fix" data-action="download" data-what="data">Download {}</button> {}')
TOKENS = Markup(LINK).format("https://huggingface.co/settings/tokens", "Hugging Face token")


def main_download(plan: Plan) -> str:
    return "bundle" if any(check_notebook(plan)) else "notebook"


def steps_panel(plan: Plan, download: str) -> Markup:
    """`download` is notebook, script or bundle."""
    steps = {"notebook": _for_notebook, "script": _for_script, "bundle": _for_bundle}[download](plan)
    items = Markup().join(Markup("<li>{}</li>").format(step) for step in steps)
    return Markup('<ol aria-label="Next steps with the {}">{}</ol>').format(download, items)


def _for_notebook(plan: Plan) -> Iterator[str]:
    if plan.recipe.on_kaggle:
        yield KAGGLE
        yield "Settings: GPU T4 x2, Internet on"
        yield from _files(plan, "and add it with Add Input › Upload", "Add {} with Add Input › Upload")
        yield from _access(plan, "under Add-ons › Secrets")
        yield "Run All"
    elif plan.gpu.colab_type and plan.recipe.processes == 1:
        yield COLAB
        if plan.gpu.name != "T4":
            yield f"Runtime › Change runtime type: {plan.gpu.colab_type}, which needs a paid plan"
        yield from _files(plan, "and choose it when the notebook asks", "Put your file at {}")
        yield from _access(plan, "under Secrets, the key icon")
        yield "Runtime › Run all"
    else:
        yield JUPYTER
        yield from _on_own_machine(plan, "notebook")
        yield "Run all cells"


def _for_script(plan: Plan) -> Iterator[str]:
    yield "Install the packages that the script lists at its top"
    yield from _on_own_machine(plan, "script")
    where = "On each machine, as its first lines say, run" if plan.recipe.hardware.num_nodes > 1 else "Run"
    yield Markup("{} <code>{}</code>").format(where, launch_command(plan))


def _for_bundle(plan: Plan) -> Iterator[str]:
    yield BUNDLE
    yield from _files(plan, None, "Put your file at {}")
    yield from _access(plan, "in the environment")
    yield "Install and launch as its README says"


def _on_own_machine(plan: Plan, download: str) -> Iterator[str]:
    yield from _files(plan, f"and put it beside the {download}", "Put your file at {}")
    yield from _access(plan, "in the environment")


def _files(plan: Plan, for_second_file: str | None, for_private_file: str) -> Iterator[str]:
    selection = plan.data.selection
    if selection.second_file and for_second_file:
        yield DATA.format(selection.second_file, for_second_file)
    for source in (selection.train, selection.evaluation):
        if source and source.kind == "private":
            yield for_private_file.format(source.name)
    if selection.new_rows_name and not selection.new_rows:
        yield for_private_file.format(selection.new_rows_name)


def _access(plan: Plan, where: str) -> Iterator[str]:
    output = plan.recipe.output
    writes = output.push_to_hub or output.storage == "hub"
    if plan.model.gated:
        page = Markup(LINK).format(f"https://huggingface.co/{plan.model.id}", plan.model.id)
        yield Markup("Accept the terms of {}").format(page)
    if plan.model.gated or writes:
        yield Markup("Add a {}{} as HF_TOKEN {}").format(TOKENS, " that may write" if writes else "", where)
