"""Checks the final-number reward on GSM8K's answers, which end with #### and a whole number.

python -m benchmarks.final_number ROWS.jsonl
"""

import json
import sys
from pathlib import Path

from lora_kit.train.rewards import final_number, final_number_reward


def judge(answer: str) -> dict[str, bool]:
    number = int(answer.rpartition("####")[2].replace(",", ""))
    right = [f"The answer is {number}.", f"${number:,}.00", f"\\boxed{{{number}}}, in 3 steps"]
    wrong = [f"The answer is {other}." for other in (number + 1, number * 10) if other != number]
    return {
        "number read": final_number(answer) == (number,),
        "right answers get 1": all(final_number_reward(right, [answer] * len(right))),
        "wrong answers get 0": not any(final_number_reward(wrong, [answer] * len(wrong))),
    }


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").strip().split("\n")
    verdicts = [judge(json.loads(line)["answer"]) for line in lines]
    for name in verdicts[0]:
        print(f"{name}: {sum(verdict[name] for verdict in verdicts)} of {len(verdicts)}")
