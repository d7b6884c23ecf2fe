"""What to do with the download."""

from markupsafe import Markup

from notebook_builder.plan.checks.scale import check_notebook
from notebook_builder.plan.plan import Plan

LINK = '<a href="{}" target="_blank" rel="noopener">{}</a>'
COLAB = Markup(
    f"<p>Then open {LINK.format('https://colab.research.google.com/', 'Colab')}: "
    "<b>1</b> File › Upload notebook <b>2</b> Runtime › Run all</p>"
)
KAGGLE = Markup(
    f"<p>Then open a new notebook on {LINK.format('https://www.kaggle.com/code', 'Kaggle')}: "
    "<b>1</b> File › Import Notebook <b>2</b> Settings: GPU T4 x2, Internet on <b>3</b> Run All</p>"
)
JUPYTER = Markup("<p>Then open it in Jupyter on that machine, and run all cells.</p>")
BUNDLE = Markup(
    "<p>Then unpack it where it is to run. Its README has the commands to install and launch.</p>"
)


def main_download(plan: Plan) -> str:
    return "bundle" if any(check_notebook(plan)) else "notebook"


def steps_panel(plan: Plan) -> Markup:
    if main_download(plan) == "bundle":
        return BUNDLE
    if plan.gpu.name == "2xT4":
        return KAGGLE
    return JUPYTER if plan.gpu.is_cpu or plan.recipe.processes > 1 else COLAB
