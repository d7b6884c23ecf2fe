"""The Search goal's notebook on a training file, then its saved model on test queries that it never saw.

python -m benchmarks.search_quality TRAIN TEST RUN [key=value ...] [--mined N]

The test queries search the passages of both files. The notebook gets only the training file and the overrides.
"""

import argparse
import json
from pathlib import Path

from notebook_builder import Recipe, build
from notebook_builder.recipe.goals import with_goal

from .t4_kernel import t4_kernel

ON_TEST_ROWS = """
from lora_kit.evaluate.retrieval import NDCG, RANKS, grade_searches
from lora_kit.evaluate.significance import paired_test
from lora_kit.search.index import Index
from lora_kit.search.passages import collect_passages, judge_queries

test_rows = kit.load_rows({test!r}, "search").rows
queries = judge_queries(test_rows, 0)
answer.add(collect_passages((), test_rows))
sides = dict(tuned=grade_searches(queries, answer.nearest(list(queries), RANKS)))
every, answer.index = answer.index.passages, Index()
with model.disable_adapter():
    answer.add(every)
    for name, answer.bm25_weight in dict(untuned=0, bm25=1).items():
        sides[name] = grade_searches(queries, answer.nearest(list(queries), RANKS))
result = {{name: round(NDCG.compute(side), 3) for name, side in sides.items()}}
result |= dict(lead=paired_test(NDCG, sides["tuned"], sides["untuned"]), queries=len(queries), passages=len(every))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "test", "run"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--mined", type=int, help="in place of the notebook's MINED_NEGATIVES")
    options = parser.parse_args()
    given = {"data.source": str(options.train), "output.merge": False}
    recipe = Recipe().override(with_goal("search", given)).override(options.overrides)
    with t4_kernel(options.run) as kernel:
        kernel.load(build(recipe).save(kernel.folder / "run.ipynb")[0])
        if options.mined is not None:
            kernel.cells["settings"] += f"\nMINED_NEGATIVES = {options.mined}"
        (options.run / "shown.txt").write_text(kernel.run_all(), encoding="utf-8")
        report, seconds = kernel.value("[report, __import__('time').process_time()]")
        kernel.execute(ON_TEST_ROWS.format(test=str(options.test)))
        result = kernel.value("result") | {name: report[name] for name in ("steps", "bm25_weight", "verdict")}
    print(json.dumps(result | {"cpu_seconds": round(seconds)}))


if __name__ == "__main__":
    main()
