"""The matrix: its dimensions, each value as changes to a recipe, and the combinations that are refused."""

from typing import NamedTuple

from notebook_builder.recipe import OPTIONS
from tests.matrix.pairwise import cover
from tests.support.samples import WORDS, chat, dolly_rows, pairs, recipe_of, write_rows
from tests.support.tiny_families import ALL_FAMILIES, VISION_FAMILIES

SEED, ROWS = 9, 24


def offered(key, **more):
    """Every choice that the form has for the option, with what else a choice needs."""
    return {word: {key: word, **more.get(word, {})} for word in OPTIONS[key].words}


def share_gpt(row):
    roles = {"user": "human", "assistant": "gpt"}
    return {
        "conversations": [{"from": roles[turn["role"]], "value": turn["content"]} for turn in row["messages"]]
    }


SHAPES = {
    "messages": [chat(f"Colour {n}?", WORDS[n % 3], "Why?", "It is.") for n in range(ROWS)],
    "system": [chat(f"Colour {n}?", WORDS[n % 3], system="Be brief.") for n in range(ROWS)],
    "sharegpt": [share_gpt(chat(f"Colour {n}?", WORDS[n % 3])) for n in range(ROWS)],
    "alpaca": dolly_rows(ROWS),
    "columns": pairs(ROWS),
    "text": [{"text": f"Story {n}. " + "The weather is fine. " * (n % 4 + 1)} for n in range(ROWS)],
    "preference": [
        {"prompt": row["prompt"], "chosen": row["response"], "rejected": "No, this is wrong."}
        for row in pairs(ROWS)
    ],
    "labels": [
        {"prompt": row["prompt"], "completion": row["response"] if n % 2 else "No.", "label": bool(n % 2)}
        for n, row in enumerate(pairs(ROWS))
    ],
    "prompts": [{"prompt": row["prompt"]} for row in pairs(ROWS)],
}
# A random model's answers differ in length, so this reward has something to teach.
REWARDED = {
    "rewards.use": ["length"],
    "rewards.target_characters": 40,
    "generation.max_completion_length": 6,
    "generation.num_generations": 4,
}
ARGUMENTS = "training.lr_scheduler_kwargs"
# The tasks with other models or other rows have a matrix of their own, in task_cases.py.
METHODS = offered("method", grpo=REWARDED, rloo=REWARDED | {"generation.beta": 0.05})
DIMENSIONS = {
    "method": {method: changes for method, changes in METHODS.items() if method not in ("classify", "embed")},
    "family": {family: {} for family in ALL_FAMILIES if family not in VISION_FAMILIES},
    "quantization": offered("quantization.mode")
    | {"fp4": {"quantization.bnb_4bit_quant_type": "fp4", "quantization.bnb_4bit_use_double_quant": False}},
    "shape": {shape: {} for shape in SHAPES},
    "lora": offered("lora.init_lora_weights")
    | {
        "dropout": {"lora.lora_dropout": 0.1},
        "rslora": {"lora.use_rslora": True},
        "dora": {"lora.use_dora": True},
        "all biases": {"lora.bias": "all"},
        "lora biases": {"lora.bias": "lora_only"},
        "saved head": {"lora.modules_to_save": ["lm_head"]},
        "attention": {"lora.target_modules": ["q_proj", "v_proj"]},
        "top layers": {"lora.top_layers": 1},
        "continued": {"model.adapter": "earlier"},
    },
    "export": {
        "adapter": {},
        "merged": {"output.merge": True},
        "ollama": {"output.ollama": True},
        "hub": {"output.push_to_hub": True},
    },
    "packing": {str(value).lower(): {"training.packing": value} for value in ("auto", True, False)},
    "optimizer": offered("optimizer.optim", sgd={"optimizer.sgd_momentum": 0.9}),
    "scheduler": offered(
        "training.lr_scheduler_type",
        cosine_with_restarts={ARGUMENTS: {"num_cycles": 2}},
        cosine_with_min_lr={ARGUMENTS: {"min_lr_rate": 0.1}},
        warmup_stable_decay={ARGUMENTS: {"num_decay_steps": 1}},
    ),
    # A CPU would choose neither 16 bits nor checkpointing by itself, and every GPU run has the first.
    "precision": offered("training.mixed_precision"),
    "checkpointing": {
        str(value).lower(): {"training.activation_checkpointing": value} for value in (True, False)
    },
    "speedups": {"usual": {}, "none": {"training.speedups": []}}
    | {name: {"training.speedups": [name]} for name in OPTIONS["training.speedups"].words},
}
PLAIN = {
    "method": "sft",
    "family": "qwen3",
    "quantization": "none",
    "shape": "columns",
    "lora": "default",
    "export": "adapter",
    "packing": "auto",
    "optimizer": "auto",
    "scheduler": "linear",
    "precision": "auto",
    "checkpointing": "false",
    "speedups": "usual",
}
SHORT_RUN = {
    "lora.r": 4,
    "lora.lora_alpha": 8,
    "optimizer.learning_rate": 0.01,
    "training.max_steps": 3,
    "training.per_device_train_batch_size": 4,
    "training.gradient_accumulation_steps": 2,
    "output.output_dir": "out",
}
ATTENTION = {"t5": ["q", "v"], "phi3_5": ["qkv_proj"], "phi4_mini": ["qkv_proj"]}


def recipe_for(case, model, folder, earlier=None):
    """`earlier` makes an adapter of this model, for the case that continues one."""
    short_run = SHORT_RUN | {
        "model.id": model,
        "data.source": write_rows(folder / "rows.jsonl", SHAPES[case["shape"]]),
    }
    particular = {}
    if case["lora"] == "attention" and case["family"] in ATTENTION:
        particular["lora.target_modules"] = ATTENTION[case["family"]]
    if case["lora"] == "continued":
        particular["model.adapter"] = earlier(case["family"])
    if case["precision"] == "bf16":
        particular["hardware.gpu"] = "L4"
    return recipe_of(short_run, *(DIMENSIONS[name][value] for name, value in case.items()), particular)


class Rule(NamedTuple):
    """A case is refused, in these words, when it has one of the listed values in each listed dimension."""

    words: str
    when: dict

    def holds(self, case):
        return all(case.get(name) in values for name, values in self.when.items())


def but(dimension, *values):
    return [value for value in DIMENSIONS[dimension] if value not in values]


QUANTIZED, REWRITING = ["4bit", "8bit", "fp4"], ["pissa", "olora"]
OTHER_SHAPE = r"holds .*, and \w+ needs|No column has a usual name for the response"
# Written apart from the checks, so that a refusal cannot come or go unnoticed. The evidence is in test_refusals.py.
RULES = {
    "sft needs answers": Rule(OTHER_SHAPE, {"method": ["sft"], "shape": ["preference", "labels", "prompts"]}),
    "dpo needs pairs": Rule(OTHER_SHAPE, {"method": ["dpo"], "shape": but("shape", "preference")}),
    "reward needs pairs": Rule(OTHER_SHAPE, {"method": ["reward"], "shape": but("shape", "preference")}),
    "kto needs labels": Rule(OTHER_SHAPE, {"method": ["kto"], "shape": but("shape", "preference", "labels")}),
    "no system role": Rule("System role not supported", {"family": ["gemma2"], "shape": ["system"]}),
    "t5 has only sft": Rule("Only sft can", {"family": ["t5"], "method": but("method", "sft")}),
    "t5 needs a prompt": Rule("not plain text", {"family": ["t5"], "shape": ["text"]}),
    "t5 cannot pack": Rule("see each other", {"family": ["t5"], "packing": ["true"]}),
    "hybrids cannot pack": Rule(
        "recurrent layers", {"family": ["qwen3_5", "lfm2"], "packing": ["true"], "method": ["sft"]}
    ),
    "no class that scores": Rule(
        "cannot become a reward model", {"method": ["reward"], "family": ["gemma4", "lfm2", "granite4"]}
    ),
    "a reward model has no head": Rule("has no lm_head", {"method": ["reward"], "lora": ["saved head"]}),
    "biases move the reference": Rule(
        "trained biases", {"method": ["dpo", "kto", "rloo"], "lora": ["all biases", "lora biases"]}
    ),
    "dora in 8 bits": Rule("DoRA on 8-bit", {"lora": ["dora"], "quantization": ["8bit"]}),
    "quantized starts": Rule(
        "only on unquantized", {"lora": [*REWRITING, "orthogonal"], "quantization": QUANTIZED}
    ),
    "variants on experts": Rule(
        "mixture's experts", {"family": ["qwen3_moe"], "lora": [*REWRITING, "orthogonal", "dora", "dropout"]}
    ),
    "float16 overflows": Rule(
        "overflow in float16",
        {
            "precision": ["fp16"],
            "family": ["gemma3", "gemma3_vision", "gemma4", "qwen3_5", "qwen3_moe", "gpt_oss", "t5"],
        },
    ),
    "ollama and scores": Rule("writes no text", {"export": ["ollama"], "method": ["reward"]}),
    "ollama and plain text": Rule(
        "trains no chat format", {"export": ["ollama"], "shape": ["text"], "method": ["sft"]}
    ),
    "ollama and architectures": Rule(
        "cannot convert|without a chat template",
        {"export": ["ollama"], "family": ["qwen3_moe", "gpt_oss", "t5"]},
    ),
    "ollama and trained heads": Rule(
        "is lost", {"export": ["ollama"], "lora": ["saved head"], "family": ["gemma2", "gemma4", "lfm2"]}
    ),
}


def rules_against(case):
    return [name for name, rule in RULES.items() if rule.holds(case)]


def name_of(case):
    return "-".join(case.values()).replace(" ", "_")


EXECUTED, REFUSED_PAIRS = cover(DIMENSIONS, rules_against, SEED, first=("method", "shape", "family"))
