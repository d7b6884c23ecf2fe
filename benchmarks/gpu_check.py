"""Runs the main recipes on this machine's GPU, and records success, memory and speed in one JSON file.

Without a piece, the cases run with no time limit, into a new report. Each piece that is named has a time
limit of its own, and adds to the report.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from notebook_builder import Recipe

from .gpu.card import T4_GIB, Card, describe_gpu
from .gpu.cases import CASES, PIECE_SECONDS, PIECES
from .gpu.models import Models, Weights
from .gpu.report import Report
from .gpu.runner import Runner
from .made_up import known_shapes


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pieces", nargs="*", metavar="PIECE", help=f"{', '.join(PIECES)}, or all")
    add("--list", action="store_true", help="show the pieces and their cases")
    add("--in-pieces", action="store_true", help="take no piece to mean all")
    add("--output", type=Path, default=Path("gpu-report.json"))
    add("--only", nargs="+", choices=list(CASES), default=list(CASES), metavar="CASE")
    add("--offline", action="store_true", help="random weights, and no download")
    add("--tiny", action="store_true", help="tiny models, to try the check itself on a CPU")
    add("--as-t4", action=argparse.BooleanOptionalAction, default=False, help="stand in for a T4")
    for size, default, use in (
        ("large", Recipe().model.id, "for 4-bit SFT, the merge, memory and speed"),
        ("small", "Qwen/Qwen3-1.7B", "for the other cases"),
    ):
        add(f"--{size}", default=default, choices=known_shapes(), metavar="CATALOG_ID", help=use)
    add("--rounds", type=int, choices=range(1, 10), default=1, help="of the speed comparison")
    add("--seconds", type=int, default=PIECE_SECONDS, help="the time limit of each piece")
    add("--models", type=Path, help="a folder that keeps the random models for the next command")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.pieces if name not in (*PIECES, "all")]:
        parser.error(f"there is no piece {unknown[0]}. Choose from {', '.join(PIECES)}, or all")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    everything = "all" in options.pieces or (options.in_pieces and not options.pieces)
    named = PIECES if everything else options.pieces
    chosen = {piece: [name for name in PIECES[piece] if name in options.only] for piece in named}
    options.pieces = {piece: names for piece, names in chosen.items() if names}
    if named and not options.pieces:
        parser.error("--only names no case of these pieces. --list shows them")
    return options


def prepare(options: argparse.Namespace) -> Card:
    # The notebooks have no page to show Colab's dialogs on, and all that is compared runs on one GPU.
    for name in ("COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE"):
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    if options.offline or options.tiny:
        os.environ["HF_HUB_OFFLINE"] = "1"
    card = describe_gpu()
    if card["planned_as"] == "cpu" and not options.tiny and (options.as_t4 or not options.offline):
        sys.exit("torch finds no GPU. On Colab, choose Runtime > Change runtime type. On a CPU, add --tiny.")
    if options.as_t4 and card.get("capacity_gib", T4_GIB) < T4_GIB:
        sys.exit(f"The {card['name']} is too small to stand in for a T4. Add --no-as-t4.")
    return card


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    if options.list:
        print(
            f"Name a piece, or all. Each stops after {options.seconds} seconds, and adds to {options.output}."
        )
        for piece, names in PIECES.items():
            print(f"  {piece:15}{', '.join(names)}")
        return 0
    card = prepare(options)
    report = Report(options.output, card)
    cases = [name for names in options.pieces.values() for name in names] or list(dict.fromkeys(options.only))
    try:
        if options.pieces:
            report.take_up()
        report.cases.update({name: {"status": "not reached"} for name in cases})
        report.save()
        if options.models:
            options.models.mkdir(parents=True, exist_ok=True)
    except ValueError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"Cannot write {error.filename}: {error.strerror}.")
    with tempfile.TemporaryDirectory() as scratch:
        weights: Weights = "tiny" if options.tiny else "random" if options.offline else "real"
        models = Models(Path(options.models or scratch).resolve(), weights, options.large, options.small)
        runner = Runner(report, card, models, options.as_t4, options.rounds)
        if not options.pieces:
            runner.run(cases, None)
        for piece, names in options.pieces.items():
            began = time.monotonic()
            runner.run(names, options.seconds)
            report.pieces[piece] = {"seconds": round(time.monotonic() - began), "limit": options.seconds}
            report.save()
    print(f"Wrote {options.output}.")
    return int(any(report.cases[name]["status"] not in ("passed", "skipped") for name in cases))


if __name__ == "__main__":
    sys.exit(main())
