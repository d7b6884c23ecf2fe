"""What the chosen rewards give a sample answer."""

from notebook_builder.recipe import OPTIONS, Recipe
from notebook_builder.tasks import try_rewards

from .elements import table


def scores_panel(recipe: Recipe, answer: str, reference: str) -> str:
    tried = try_rewards(recipe, answer, reference)
    lines = [
        (OPTIONS[f"rewards.{name}_weight"].label.removesuffix(": weight"), _weighted(score, weight))
        for name, weight, score in tried
    ]
    weighted = [weight * score for _, weight, score in tried if score is not None]
    if len(weighted) > 1:
        title = "Total" if len(weighted) == len(tried) else "Total of those tried"
        lines.append((title, f"{sum(weighted):.4g}"))
    return table(lines)


def _weighted(score: float | None, weight: float) -> str:
    if score is None:
        return "only in the notebook"
    return f"{score:.3g}" if weight == 1 else f"{score:.3g} × {weight:g}"
