"""Whether the run fits, as a stacked bar against the GPU's capacity, and the run's main figures."""

from collections.abc import Mapping

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.plan.plan import Plan
from notebook_builder.plan.waiting import whole_minutes
from notebook_builder.render.view import describe_minutes

from .steps import main_download

VERDICT = Markup('<strong class="{}">{}</strong><span>{}</span>')


def refusal_panel(errors: int) -> Markup:
    return VERDICT.format("bad", "Not ready", f"{count_of(errors, 'problem')} to fix first")


def verdict_panel(plan: Plan) -> Markup:
    memory, gpu = plan.memory, plan.gpu
    if not plan.fit_is_known:
        detail = "The model's size could not be read. The notebook checks the fit."
        return VERDICT.format("unsure", f"Unknown whether it fits the {gpu.name}", detail) + _alerts(plan)
    if gpu.is_cpu:
        return VERDICT.format(
            "good", "Runs on the CPU", f"about {memory.peak_gib:.1f} GiB of memory"
        ) + _alerts(plan)
    size = f"{memory.peak_gib:.1f} of {memory.capacity_gib:.1f} GiB"
    if plan.recipe.processes > 1:
        size += f" on each of {plan.recipe.processes} GPUs"
    size += "" if memory.modelled else ", a cautious guess"
    if memory.fits:
        return VERDICT.format("good", f"Fits the {gpu.name}", size) + _alerts(plan)
    return VERDICT.format("bad", f"Does not fit the {gpu.name}", size) + _alerts(plan)


def _alerts(plan: Plan) -> Markup:
    """On a phone the verdict is all that is in view, so it must not hide these."""
    selection = plan.data.selection
    dropped = sum(source.dropped for source in (selection.train, selection.evaluation) if source)
    warnings = sum(problem.level == "warning" for problem in plan.problems)
    alerts = [
        f"{count_of(dropped, 'row')} left out" if dropped else "",
        count_of(warnings, "warning") if warnings else "",
        "needs a second download" if selection.second_file and main_download(plan) == "notebook" else "",
    ]
    return Markup("<em>{}</em>").format(" · ".join(filter(None, alerts))) if any(alerts) else Markup()


def memory_panel(plan: Plan) -> Markup:
    if not plan.fit_is_known:  # Each figure would be that of a model which was made up.
        return Markup()
    extra = plan.recipe.training.extra_minutes
    figures = {
        "Whole run": describe_minutes(whole_minutes(plan)),
        "Training time": describe_minutes(plan.minutes),
        **({"If it still improves": f"up to {extra:g} minutes more"} if plan.validates else {}),
        "Model download": f"{plan.model.download_gib:.1f} GiB",
    }
    return _figures(figures)


def memory_parts_panel(plan: Plan) -> Markup:
    memory = plan.memory
    scale = 100 / (memory.peak_gib if plan.gpu.is_cpu else max(memory.peak_gib, memory.capacity_gib))
    parts = [(at, label, size) for at, (label, size) in enumerate(memory.parts.items()) if size >= 0.005]
    bar = Markup().join(
        Markup('<i class="part-{}" style="width:{:.2f}%" title="{}: {:.2f} GiB"></i>').format(
            at, size * scale, label, size
        )
        for at, label, size in parts
    )
    if not (memory.fits or plan.gpu.is_cpu):
        bar += Markup('<b class="over" style="left:{:.2f}%"></b>').format(memory.capacity_gib * scale)
    legend = Markup().join(
        Markup('<li><i class="part-{}"></i>{} {:.2f}</li>').format(*part) for part in parts
    )
    figures = {
        "Steps": f"{plan.steps:,}",
        "Tokens": f"{plan.tokens:,}",
        "Trainable parameters": f"{plan.trainable_parameters:,}",
    }
    title = "Memory in GiB" if plan.model.known else "Memory in GiB, for a guess at the model's size"
    return Markup(
        '<h3>{}</h3><div class="bar" aria-hidden="true">{}</div><ul class="legend">{}</ul>{}'
    ).format(title, bar, legend, _figures(figures))


def _figures(figures: Mapping[str, str]) -> Markup:
    listed = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*pair) for pair in figures.items())
    return Markup('<dl class="figures">{}</dl>').format(Markup().join(listed))
