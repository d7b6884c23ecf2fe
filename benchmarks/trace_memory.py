"""Compares the memory estimate with traces of the real trainer on full-size models. Needs no GPU.

python -m benchmarks.trace_memory            # trace every case again (about 20 CPU-minutes), then compare
python -m benchmarks.trace_memory --stored   # compare with the stored traces
python -m benchmarks.trace_memory --only methods   # trace one group again
"""

import argparse
import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path

from notebook_builder.catalog.gpus import look_up_gpu
from notebook_builder.plan.memory.estimate import estimate_memory

from .trace_memory_cases import (
    Case,
    cautious_cases,
    chosen_cases,
    method_cases,
    random_cases,
    random_method_cases,
    speedup_cases,
)

STORED = Path(__file__).parents[1] / "tests" / "estimate" / "traces.jsonl"
GROUPS = {
    "chosen": chosen_cases(),
    "random": random_cases(60, seed=1),
    "not modelled": cautious_cases(),
    "methods": method_cases(),
    "random methods": random_method_cases(20, seed=2),
    "speed-ups": speedup_cases(30, seed=3),
}

Trace = tuple[str, Case, dict[str, float]]  # its group, what was run, and GiB by stage


def read_traces() -> list[Trace]:
    rows = map(json.loads, STORED.read_text(encoding="utf-8").splitlines())
    return [(row["group"], Case(**row["case"]), row["gib"]) for row in rows]


def write_traces(only: list[str]) -> None:
    import torch

    from .trace_memory_run import trace

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    lines, stored = [], STORED.read_text(encoding="utf-8").splitlines()
    for group, cases in GROUPS.items():
        if group not in only:
            lines += [line for line in stored if json.loads(line)["group"] == group]
            continue
        for case in cases:
            gib = trace(case.config, case.run)
            lines.append(json.dumps({"group": group, "case": asdict(case), "gib": gib}))
            print(describe(case, gib), flush=True)
    STORED.write_text("\n".join(lines) + "\n", encoding="utf-8")


def ratios(case: Case, gib: dict[str, float]) -> tuple[float, float]:
    """The estimate over the traced peak: in all, and without the weights, which are the easy part."""
    estimate = estimate_memory(case.facts, look_up_gpu(case.gpu), case.run)
    peak = max(gib.values())
    rest = (estimate.allocated_gib - estimate.parts["Weights"]) / (peak - gib["weights"])
    return estimate.allocated_gib / peak, rest


def describe(case: Case, gib: dict[str, float]) -> str:
    run = f"{case.method} {case.gpu} {case.quantization} {case.batch_size}x{case.length}"
    run += " checkpointed" * case.checkpointing + " packed" * case.packing
    return f"{case.model:38} {run:46} {max(gib.values()):7.2f} GiB {ratios(case, gib)[0] - 1:+6.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stored", action="store_true", help="do not trace again")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=GROUPS,
        default=list(GROUPS),
        help="keep the other groups as they are stored",
    )
    options = parser.parse_args()
    if options.stored:
        print("\n".join(describe(case, gib) for _, case, gib in read_traces()))
    else:
        write_traces(options.only)
    for group in GROUPS:
        columns = zip(*(ratios(case, gib) for name, case, gib in read_traces() if name == group), strict=True)
        for label, column in zip(("allocated_gib", "without weights"), columns, strict=True):
            errors = sorted(ratio - 1 for ratio in column)
            close = sum(abs(error) <= 0.1 for error in errors)
            median = sorted(map(abs, errors))[len(errors) // 2]
            print(
                f"{group} cases, {label}: {close} of {len(errors)} within 10%, "
                f"from {errors[0]:+.1%} to {errors[-1]:+.1%}, median error {median:.1%}"
            )


if __name__ == "__main__":
    main()
