"""The command line: build, check, data and serve, and for a machine with torch run, predict and demo."""

import argparse
import errno
import json
import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from lora_kit.io.rows import add_system_prompt
from lora_kit.kinds.known import kind_of

from . import local
from .api import build, build_bundle, build_script, check, describe_refusal
from .data.coming_back import open_with_files
from .data.left_out import left_out_in_encoding, left_out_in_reading
from .data.records import Progress, Source
from .data.source import FILE_ENDING, OUT_OF_MEMORY
from .page_loader import import_page
from .plan.facts import read_data
from .recipe import OPTIONS, Problem, Recipe, RecipeError, parse_recipe
from .recipe.documents import Origin
from .recipe.presets import PRESETS
from .render.bundle import Bundle
from .render.literals import one_line
from .render.notebook import Notebook
from .render.script import Script
from .render.terminal import describe_plan
from .tasks import choose_model, choose_task

BUILDERS: dict[str, Callable[[Recipe, Progress, Origin | None], Notebook | Script | Bundle]] = {
    ".ipynb": build,
    ".py": build_script,
    ".zip": build_bundle,
}
MODEL_CHANGES = ("base_model", "system_prompt", "labels")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, more = parser.parse_known_args(arguments)  # Overrides may follow -o, too.
    if more and ("words" not in options or any(word.startswith("-") for word in more)):
        parser.error(f"unrecognized arguments: {' '.join(more)}")
    options.words = [*getattr(options, "words", []), *more]
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(encoding="utf-8", errors="backslashreplace")
    try:
        status = _run(options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if error.filename or error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # Python would try again to write the rest as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:  # The reader, such as `head`, has had enough.
            return 0
        message = f"Cannot write the output: {error.strerror}."
        return _tell([Problem("error", "", message, code="cannot_write")])


def _run(options: argparse.Namespace) -> int:
    try:
        return options.run(options)
    except RecipeError as error:
        problems = error.problems
    except MemoryError:
        problems = (Problem("error", "data.source", OUT_OF_MEMORY, code="out_of_memory"),)
    if getattr(options, "json", False):
        print(json.dumps(describe_refusal(problems), indent=2))
    return _tell(problems)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lora-notebook",
        description="Build a notebook or script that fine-tunes a language model with LoRA or QLoRA.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    described = _describe_options() if {"-h", "--help"} & set(sys.argv) else ""

    def command(
        name: str, run: Callable[[argparse.Namespace], int], summary: str, first: str
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=described,
            formatter_class=argparse.RawTextHelpFormatter,
        )
        sub.add_argument(
            "words",
            nargs="*",
            metavar=f"{first} key=value",
            help="overrides look like lora.r=8; a corrected review.csv, more rows or results.zip may follow a recipe",
        )
        sub.set_defaults(run=run)
        return sub

    building = command(
        "build",
        _build,
        "Write the notebook, script or bundle of a recipe (YAML, JSON or an earlier build).",
        "RECIPE",
    )
    building.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="NAME.ipynb, NAME.py for a script, or NAME.zip for a bundle",
    )
    checking = command("check", _check, "Show a recipe's problems, memory, choices and data.", "RECIPE")
    checking.add_argument("--json", action="store_true", help="print JSON")
    checking.add_argument("--row", type=int, metavar="N", help="the line or row to show as the model sees it")
    reading = command("data", _data, "Print a data file's normalised rows as JSON Lines.", "FILE")
    for sub in (checking, reading):
        sub.add_argument("--left-out", action="store_true", help="list every row that is left out, and why")
    command("run", _train, "Build a recipe, and train it on this machine.", "RECIPE")
    _add_model_commands(commands)
    serving = commands.add_parser("serve", help="Start the page.")
    serving.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    serving.add_argument("--port", type=int, help="(default: 7860, or the next that is free)")
    serving.set_defaults(run=_serve)
    return parser


def _add_model_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    predicting = commands.add_parser("predict", help="Answer each row of a file with a trained model.")
    showing = commands.add_parser("demo", help="Serve a page on which others can try a trained model.")
    for sub, run in ((predicting, _predict), (showing, _demo)):
        sub.set_defaults(run=run)
        sub.add_argument(
            "model", metavar="MODEL", help="results.zip, adapter.zip, an output folder or a Hub id"
        )
        sub.add_argument("--base-model", help="where the base model is now, if it has moved")
        sub.add_argument("--system-prompt", help="in place of the saved one")
        sub.add_argument(
            "--label", action="append", dest="labels", help="hold written answers to it; give each"
        )
    predicting.add_argument(
        "file", type=Path, metavar="FILE", help="a table, or a zip or folder of images or audio"
    )
    predicting.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="NAME.csv or NAME.xlsx"
    )
    predicting.add_argument("--column", help="the prompt's column, if not that of training; A,B for a pair")
    predicting.add_argument("--template", help="or a prompt made from columns, such as '{subject}: {body}'")
    for name in ("sheet", "encoding", "delimiter"):
        predicting.add_argument(f"--{name}", help="if the wrong one is found")
    predicting.add_argument("--header-row", type=int, metavar="N", help="if the wrong one is found")
    showing.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    showing.add_argument("--port", type=int, help="(default: 7860, or the next that is free)")
    showing.add_argument(
        "--space", type=Path, metavar="FOLDER", help="write the page as a Space, and serve nothing"
    )


def _describe_options() -> str:
    lines = ["keys:", f"  goal: one of {', '.join(PRESETS)}", "      Gives the values that you do not set."]
    for key, option in OPTIONS.items():
        defaults = [json.dumps(option.default)]
        defaults += [f"{json.dumps(value)} for {method}" for method, value in option.by_method.items()]
        only = f"; only for {', '.join(option.methods)}" if option.methods else ""
        lines.append(f"  {key}: {option.accepts} (default: {', '.join(defaults)}{only})")
        lines += textwrap.wrap(option.help, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _tell(problems: Iterable[Problem]) -> int:
    """Print problems on stderr, and return the exit status."""
    status = 0
    for problem in problems:
        fixes = [shlex.join(f"{key}={value}" for key, value in fix.changes.items()) for fix in problem.fixes]
        advice = f" (Try: {'; or '.join(fixes)})" if fixes else ""
        print(f"{problem.level}: {problem}{advice}", file=sys.stderr)
        status |= problem.level == "error"
    return status


def _read_recipe(words: list[str]) -> tuple[Recipe, Origin | None, list[Problem]]:
    def is_file(word: str) -> bool:
        named = "=" not in word and (word == words[0] or FILE_ENDING.search(word))
        return bool(named) or os.path.exists(word)  # noqa: PTH110 (Path raises for a long word)

    files = list(filter(is_file, words))
    return open_with_files(list(map(Path, files)), [word for word in words if word not in files])


def _build(options: argparse.Namespace) -> int:
    if not (builder := BUILDERS.get(options.output.suffix.lower())):
        message = f"Cannot write {options.output}: give a name that ends in .ipynb, .py or .zip."
        raise RecipeError.about("", message, code="unknown_output_format")
    recipe, origin, notices = _read_recipe(options.words)
    built = builder(recipe, _show_progress, origin)
    _tell([*notices, *built.plan.problems])
    try:
        written = built.save(options.output)
    except OSError as error:
        message = f"Cannot write {options.output}: {error.strerror}."
        raise RecipeError.about("", message, code="cannot_write") from None
    print(f"Wrote {written[0]}.")
    for path in written[1:]:
        print(f"Wrote {path}: the data is too large to go inside, so keep the two together.")
    return 0


def _train(options: argparse.Namespace) -> int:
    local.require_extra()
    words = options.words
    if not any(word.startswith(("hardware.gpu=", "gpu=")) for word in words):
        words = [*words, f"hardware.gpu={local.find_gpu()}"]
    recipe, origin, notices = _read_recipe(words)
    script = build_script(recipe, _show_progress, origin)
    _tell([*notices, *script.plan.problems])
    return local.run_script(script)


def _given(options: argparse.Namespace, *names: str) -> dict[str, object]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _predict(options: argparse.Namespace) -> int:
    reading = _given(options, "column", "template", "sheet", "encoding", "delimiter", "header_row")
    local.predict(options.model, options.file, options.output, _given(options, *MODEL_CHANGES), **reading)
    return 0


def _demo(options: argparse.Namespace) -> int:
    changes = _given(options, *MODEL_CHANGES)
    if options.space:
        local.write_demo(options.model, changes, options.space)
    else:
        local.serve_demo(options.model, changes, options.host, options.port)
    return 0


def _check(options: argparse.Namespace) -> int:
    recipe, _, notices = _read_recipe(options.words)
    plan = check(recipe, _show_progress)
    selection = plan.data.selection
    # Unlike the plan's sample, this encodes every row.
    refused = (
        list(left_out_in_encoding(plan.data, plan.value("training.max_length"))) if options.left_out else []
    )
    if options.json:
        described = plan.to_dict()
        for number, reason in refused:
            described["data"]["left_out"].setdefault(reason, []).append(number)
        described["problems"] += [notice.to_dict() for notice in notices]
        print(json.dumps(described, indent=2))
    elif options.left_out:
        _list_left_out(selection.train, refused)
        if selection.evaluation:
            _list_left_out(selection.evaluation)
    elif not plan.errors or plan.data.encoder:
        colour = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        print(describe_plan(plan, options.row, colour), end="\n\n", flush=True)
    return _tell([*plan.problems, *notices, *_listing_advice(selection.train, options)])


def _list_left_out(source: Source, more: Iterable[tuple[int, str]] = ()) -> None:
    for number, reason in sorted([*left_out_in_reading(source), *more]):
        print(one_line(f"{source.name}, {source.unit} {number}: {reason}"))
    for reason, names in source.files_left_out.items():
        for name in names:
            print(one_line(f"{source.name}, {name}: {reason}"))


def _listing_advice(source: Source, options: argparse.Namespace) -> list[Problem]:
    rows, files = sum(map(len, source.left_out.values())), sum(map(len, source.files_left_out.values()))
    if options.left_out or rows + files <= 8:
        return []
    message = "Add --left-out to list every row that is left out, with its reason."
    return [Problem("notice", "", message, code="more_rows_left_out")]


def _data(options: argparse.Namespace) -> int:
    if not options.words:
        raise RecipeError.about("", "Name a data file: lora-notebook data FILE [key=value ...]")
    recipe, notices = parse_recipe({"data.source": options.words[0]}, options.words[1:])
    model, _ = choose_model(recipe, _show_progress)
    data = read_data(choose_task(recipe, model, _show_progress), recipe, None, _show_progress, model)
    source = data.selection.train
    problems = [problem for problem in data.problems if problem.code != "tokenizer_unavailable"]
    status = _tell([*notices, *problems, *_listing_advice(source, options)])
    if options.left_out:
        _list_left_out(source)
    if status or options.left_out:
        return status
    for row in add_system_prompt(data.selection.rows, data.system_prompt):
        print(json.dumps(kind_of(source).as_record(row), ensure_ascii=False))
    return 0


def _show_progress(rows: int) -> None:
    if sys.stderr.isatty():
        print(f"{rows:,} rows read", end="\r", file=sys.stderr)


def _serve(options: argparse.Namespace) -> int:
    try:
        import_page().serve(options.host, options.port)
    except OSError as error:
        raise RecipeError.about("", f"Cannot start the page: {error}", code="cannot_serve") from None
    return 0
