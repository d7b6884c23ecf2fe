"""What the chosen rewards give a sample answer."""

from markupsafe import Markup

from notebook_builder.recipe import OPTIONS, Recipe
from notebook_builder.tasks import try_rewards

LINE = Markup("<tr><th>{}</th><td>{}</td></tr>")


def scores_panel(recipe: Recipe, answer: str, right_answer: str) -> str:
    tried = try_rewards(recipe, answer, right_answer)
    lines = [
        LINE.format(
            OPTIONS[f"rewards.{name}_weight"].label.removesuffix(": weight"),
            _weighted(score, weight),
        )
        for name, weight, score in tried
    ]
    weighted = [weight * score for _, weight, score in tried if score is not None]
    if len(weighted) > 1:
        title = "Total" if len(weighted) == len(tried) else "Total of those tried"
        lines.append(LINE.format(title, f"{sum(weighted):.4g}"))
    return str(Markup("<table>{}</table>").format(Markup().join(lines)))


def _weighted(score: float | None, weight: float) -> str:
    if score is None:
        return "only in the notebook"
    return f"{score:.3g}" if weight == 1 else f"{score:.3g} × {weight:g}"
