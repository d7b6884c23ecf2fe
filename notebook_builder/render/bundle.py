"""A zip file with all that another machine needs: the script, its data, its pins and its launch."""

import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from ..plan.plan import Plan
from .cells import render_file
from .saving import save_build
from .script import render_script


@dataclass(frozen=True)
class Bundle:
    """`members` holds the files inside the zip, by name."""

    members: dict[str, bytes]
    plan: Plan

    @property
    def content(self) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in self.members.items():
                entry = zipfile.ZipInfo(name)  # Dated 1980, so that a build gives the same bytes on any day.
                entry.create_system, entry.external_attr = 3, 0o100644 << 16
                archive.writestr(entry, content, None if name.endswith(".gz") else zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    def save(self, path: str | Path) -> list[Path]:
        return save_build(self.plan, path, self.content, with_data=False)


def render_bundle(plan: Plan) -> Bundle:
    """Raises RecipeError for a plan that only a notebook can run."""
    apart = plan.data.selection.in_second_file()
    script = render_script(replace(plan, data=replace(plan.data, selection=apart), script_name="train.py"))
    texts = {
        "README.md": render_file("bundle_readme", script.plan),
        "train.py": script.text,
        "requirements.txt": render_file("bundle_requirements", plan),
        "accelerate.yaml": render_file("bundle_accelerate", plan),
        "recipe.yaml": _recipe_text(script.plan),
    }
    return Bundle({name: text.encode() for name, text in texts.items()} | script.files, plan)


def _recipe_text(plan: Plan) -> str:
    """The user's files are not in the bundle, so its recipe names the file that holds their rows."""
    selection = plan.data.selection
    sources = (source for source in (selection.train, selection.evaluation) if source)
    carried = {source.key: selection.second_file for source in sources if source.kind == "file"}
    others = {
        "predict.source": selection.new_rows,
        "data.more_source": selection.has_more,
        "data.earlier_run": selection.earlier,
        "documents.more_passages": selection.passages,
    }
    carried |= {key: selection.second_file for key, travels in others.items() if travels}
    return plan.recipe.override(carried).to_yaml()
