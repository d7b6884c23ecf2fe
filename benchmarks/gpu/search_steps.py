"""The cases that search: an embedding model, and a chat model that looks passages up."""

import json

from tests.support.documents import SCRIPTED_WRITER
from tests.support.search import make_search_models

from .trial import Trial, require_packages


def search(trial: Trial) -> None:
    require_packages("search")
    trial.train()
    trial.expect((trial.output / "index.safetensors").exists(), "No index was saved.")


def look_up(trial: Trial) -> None:
    """The adapter need not move, since training that does not help is undone."""
    require_packages("search", "documents")
    stand_ins = ""
    if trial.result["weights"] != "real":
        stand_ins = f"EMBEDDER, RERANKER = {make_search_models(trial.folder)!r}\n{SCRIPTED_WRITER}"
    trial.run(recipe := trial.recipe(), more_settings=stand_ins)
    report = trial.result["report"] = json.loads((trial.output / "report.json").read_text("utf-8"))
    trial.judge_run(recipe, roomy=False)  # The notebook chooses the batch, once the questions are written.
    found = report["after"]["passage_found"]
    trial.expect(stand_ins or found > 0.8, f"The search found {found:.0%} of the passages.")
