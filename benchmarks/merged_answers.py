"""Run a notebook, then see whether its merged model writes in `pipeline` what the notebook's adapter does.

python -m benchmarks.merged_answers NOTEBOOK

The notebook trains a decoder on text, with output.merge. It runs in its own folder.
"""

import argparse
from pathlib import Path

from transformers import pipeline

from tests.support.kernel import Kernel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("notebook", type=Path)
    notebook = parser.parse_args().notebook.resolve()
    with Kernel(notebook.parent) as kernel:
        kernel.run_all(notebook)
        print(kernel.value("report['verdict']['text']"))
        rows, merged = kernel.value("eval_rows"), notebook.parent / kernel.value("merged")
        # Unlike answer(), reply() does not hold the model to the labels.
        free = kernel.value("[answer.reply(row['messages'][-2:-1]).strip() for row in eval_rows]")
    chat = pipeline("text-generation", str(merged))
    exported = [chat(row["messages"][-2:-1])[0]["generated_text"][-1]["content"].strip() for row in rows]
    expected = [row["messages"][-1]["content"] for row in rows]
    for label, first, second in (
        ("Right, written freely in the notebook", free, expected),
        ("Right, merged in pipeline", exported, expected),
        ("The same answer", free, exported),
    ):
        print(
            f"{label}: {sum(one == other for one, other in zip(first, second, strict=True))} of {len(rows)}"
        )


if __name__ == "__main__":
    main()
