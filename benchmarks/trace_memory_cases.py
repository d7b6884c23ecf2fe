"""The runs that are traced: chosen ones that the estimate was developed on, and random ones that test it."""

import random
import re
from dataclasses import dataclass, field, replace
from typing import Any

from notebook_builder import tasks
from notebook_builder.catalog.model_facts import ModelFacts, facts_from_config
from notebook_builder.catalog.models import catalog_configs
from notebook_builder.plan.memory.parameters import excluded_modules
from notebook_builder.plan.memory.run_shape import RunShape
from notebook_builder.plan.task import Task
from notebook_builder.recipe import LoraOptions

# How a model is loaded, and what PEFT calls its task.
TASKS = {task.name: ("AutoModelForCausalLM", "CAUSAL_LM") for task in tasks.TASKS} | {
    **dict.fromkeys(
        ("reward", "classify", "classify_encoder"), ("AutoModelForSequenceClassification", "SEQ_CLS")
    ),
    "seq2seq": ("AutoModelForSeq2SeqLM", "SEQ_2_SEQ_LM"),
    "images": ("AutoModelForImageTextToText", "CAUSAL_LM"),
    "speech": ("AutoModelForSpeechSeq2Seq", ""),
}

# Mixtures of experts whose size lies in the range that the catalog's dense models span.
OLMOE = {"model_type": "olmoe", "intermediate_size": 1024, "num_experts": 64, "num_experts_per_tok": 8}
QWEN_MOE = {"model_type": "qwen3_moe", "moe_intermediate_size": 768, "num_experts": 128, "head_dim": 128}
CONFIGS = catalog_configs() | {
    "OLMoE-7B": OLMOE
    | {"hidden_size": 2048, "num_hidden_layers": 16, "num_attention_heads": 16, "vocab_size": 50304},
    "Qwen3-MoE-8B": QWEN_MOE
    | {"hidden_size": 2048, "num_hidden_layers": 12, "num_attention_heads": 32, "vocab_size": 151936}
    | {"num_key_value_heads": 4, "num_experts_per_tok": 8, "intermediate_size": 6144},
}

# The random cases are drawn from the other models. To draw from one of these too, trace them all again.
NOT_DRAWN = r"135M|t5|Qwen3\.5-(0\.8|9)B|270m|phi-4$"
_BODY = {"hidden_size": 2048, "num_hidden_layers": 24, "num_attention_heads": 16, "vocab_size": 65536}
NOT_MODELLED = {
    model_type: _BODY | {"model_type": model_type, "intermediate_size": 8192, "num_key_value_heads": 16}
    for model_type in ("phi", "gpt_neox", "starcoder2", "cohere", "bloom")
}


@dataclass(frozen=True)
class Case:
    model: str
    batch_size: int
    length: int
    checkpointing: bool
    quantization: str = "4bit"
    gpu: str = "T4"
    packing: bool = False
    optim: str = "adamw_torch_fused"
    double_quant: bool = True
    eager: bool = False
    generation: tuple[int, int] = (4, 256)
    lora: dict[str, Any] = field(default_factory=dict)
    method: str = "sft"
    reference: bool = False
    rollouts: int = 0
    answer: int = 0
    speedups: list[str] = field(default_factory=list)
    shared: int = 0  # tokens that all sequences open with
    kept_tokens: int = 0  # for selective_recompute

    @property
    def config(self) -> dict[str, Any]:
        return (CONFIGS | NOT_MODELLED)[self.model]

    @property
    def facts(self) -> ModelFacts:
        return facts_from_config(self.model, self.config)

    @property
    def run(self) -> RunShape:
        facts = self.facts
        settings: dict[str, Any] = {
            "quantization": self.quantization,
            "dtype": "bfloat16" if self.gpu != "T4" else "float32" if facts.fp16_overflow else "float16",
            "attention": "eager" if self.eager or facts.needs_eager else "sdpa",
        }
        cost = tasks.find_task(self.method, facts).cost
        own = cost.sequences_per_row * self.batch_size * (self.length - self.shared)
        return RunShape(
            speedups=frozenset(self.speedups),
            tree_tokens=self.shared + own if self.shared else 0,
            recompute_limits=(self.kept_tokens, 12 * self.kept_tokens),
            double_quant=self.double_quant,
            lora=LoraOptions(**self.lora),
            optim=self.optim,
            batch_size=self.batch_size,
            length=self.length,
            activation_checkpointing=self.checkpointing,
            packing=self.packing,
            cost=cost,
            reference=self.reference or self.method in ("dpo", "kto"),
            rollouts=self.rollouts,
            answer_length=self.answer,
            generation_batch=self.generation[0] * (self.method != "reward"),
            generation_length=self.generation[1],
            **settings,
        )


def task_of(run: RunShape) -> Task:
    return next(task for task in tasks.TASKS if task.cost is run.cost)


def peft_settings(facts: ModelFacts, lora: LoraOptions, method: str = "sft") -> dict[str, Any]:
    """LoraConfig's arguments, for the options that decide which tensors there are."""
    names = {"r", "lora_alpha", "lora_dropout", "target_modules", "modules_to_save", "bias", "use_dora"}
    return lora.model_dump(mode="json", include=names) | {
        "exclude_modules": excluded_modules(facts, tasks.find_task(method).cost.loads_towers)
    }


def _case(name: str, *shape: Any, **settings: Any) -> Case:
    return Case(next(model for model in CONFIGS if name in model), *shape, **settings)


def chosen_cases() -> list[Case]:
    """Each family with checkpointing on and off, then each option in turn."""
    families = (
        "Llama-3.2-1B",
        "Qwen3-0.6B",
        "gemma-2-2b",
        "gemma-3-1b",
        "E2B",
        "Phi-4",
        "Qwen3.5-2B",
        "LFM",
        "OLMoE",
    )
    small = "Llama-3.2-1B"
    return [
        *(_case(name, 2, 1024, False) for name in families),
        *(_case(name, 2, 2048, True) for name in families),
        _case("Llama-3.1-8B", 1, 8192, True),
        _case("Mistral", 1, 4096, True, packing=True),
        _case("Qwen3-14B", 1, 256, True),
        _case("Qwen2.5-0.5B", 1, 8192, True, packing=True),
        _case("gpt-oss", 1, 2048, True, "none", "L4"),
        _case("gpt-oss", 1, 1024, False, "none", "L4"),
        _case("OLMoE", 1, 2048, False, "none", "L4", lora={"target_modules": ["q_proj", "v_proj"]}),
        _case("Qwen3.5-2B", 1, 2048, False, gpu="L4"),
        *(
            _case(small, *shape, **settings)
            for shape in ((1, 2048, False), (4, 2048, True))
            for settings in (
                {"quantization": "none"},
                {"quantization": "8bit"},
                {"gpu": "L4"},
                {"eager": True},
                {"lora": {"lora_dropout": 0.05}},
                {"lora": {"use_dora": True}},
                {"lora": {"use_dora": True}, "quantization": "none", "gpu": "L4"},
                {"lora": {"target_modules": ["q_proj", "v_proj"]}},
                {"lora": {"modules_to_save": ["embed_tokens"]}},
            )
        ),
        _case(small, 1, 512, True, lora={"modules_to_save": ["lm_head"]}),
        _case(small, 1, 512, True, "none", "L4", lora={"modules_to_save": ["lm_head"]}),
        _case(small, 1, 256, True, optim="adamw_torch", lora={"r": 256}),
        _case(small, 1, 256, True, optim="adamw_8bit", lora={"r": 256}),
        _case(small, 1, 256, True, generation=(16, 2048)),
        _case("gemma-3-1b", 1, 256, True, generation=(4, 4096)),
    ]


def method_cases() -> list[Case]:
    """The other trainers, T5 and top layers only. The estimate was developed on these too."""
    small, qwen = "Llama-3.2-1B", "Qwen3-0.6B"
    return [
        _case(small, 2, 512, False, method="dpo"),
        _case(qwen, 2, 2048, True, "none", "L4", method="dpo"),
        _case(small, 4, 2048, True, method="dpo"),
        _case(small, 2, 1024, False, "none", method="kto"),
        _case(qwen, 4, 2048, True, gpu="L4", method="kto"),
        _case(small, 2, 512, False, method="reward"),
        _case("Llama-3.1-8B", 2, 2048, True, gpu="L4", method="reward"),
        _case(small, 4, 512, False, method="grpo", rollouts=8, answer=8),
        _case(small, 8, 1024, True, "none", method="grpo", rollouts=32, answer=4),
        _case(qwen, 8, 1024, True, gpu="L4", method="grpo", rollouts=32, answer=4, reference=True),
        _case(small, 16, 64, True, method="rloo", rollouts=64, answer=56, reference=True),
        _case(small, 8, 1024, True, method="rloo", rollouts=32, answer=4, reference=True),
        _case("flan-t5-base", 8, 544, False, "none", answer=32),
        _case("flan-t5-base", 4, 1024, True, answer=512),
        _case("flan-t5-small", 8, 512, False, gpu="L4", answer=128),
        _case("flan-t5-base", 2, 2048, True, "none", "L4", answer=16),
        _case("flan-t5-small", 8, 512, False, eager=True, answer=64, lora={"top_layers": 2}),
        _case(small, 2, 1024, False, lora={"top_layers": 4}),
        _case(small, 4, 2048, True, "none", lora={"top_layers": 4}),
    ]


def random_method_cases(count: int, seed: int) -> list[Case]:
    """Random cases of other models, each with one of the other trainers."""
    methods, cases = ("dpo", "kto", "reward", "grpo", "rloo"), []
    pool = [case for case in random_cases(2 * count, seed) if case.facts.can_score and not case.facts.moe]
    for index, case in enumerate(pool[:count]):
        method, batch = methods[index % len(methods)], max(case.batch_size, 2)
        case = replace(case, method=method, batch_size=batch, length=min(case.length, 1024), packing=False)
        if method in ("grpo", "rloo"):
            case = replace(case, rollouts=4 * batch, answer=4, reference=method == "rloo")
        cases.append(replace(case, lora=case.lora | {"modules_to_save": []}) if method == "reward" else case)
    return cases


def speedup_cases(count: int, seed: int) -> list[Case]:
    """Random cases, each with the speed-ups that suit it. Every third is DPO."""
    draw, cases = random.Random(seed), []
    for index, case in enumerate(random_cases(count, seed)):
        facts, used = case.facts, ["fused_norm", *["lean_adapter"] * ("use_dora" not in case.lora)]
        if index % 3 == 0 and not facts.moe:
            case = replace(case, method="dpo", length=min(case.length, 1024), packing=False)
        if case.packing and not facts.needs_eager:
            used.append("row_attention")
        elif not (case.packing or facts.hybrid or facts.moe or "lora_dropout" in case.lora):
            length = int(min(case.length, 1024, facts.architecture.smallest_window))
            case = replace(case, batch_size=draw.choice([4, 8]), length=length, shared=length * 7 // 8)
            used.append("shared_prefixes")
        if case.checkpointing:
            case = replace(case, kept_tokens=case.run.computed[0] * draw.choice([1, 2, 3]) // 4)
            used.append("selective_recompute")
        cases.append(replace(case, speedups=used))
    return cases


def cautious_cases() -> list[Case]:
    """Architectures that the estimate does not model, where it must err on the high side."""
    return [Case(model, 2, 1024, checkpointing) for model in NOT_MODELLED for checkpointing in (False, True)]


def random_cases(count: int, seed: int) -> list[Case]:
    """Every model in turn, with settings drawn at random."""
    draw = random.Random(seed)
    models = [model for model in CONFIGS if not re.search(NOT_DRAWN, model)]
    cases = []
    for index in range(count):
        model = models[index % len(models)]
        facts = facts_from_config(model, CONFIGS[model])
        length = draw.choice([256, 512, 1024, 2048, 4096, 8192][: 4 if facts.hybrid or facts.mxfp4 else 6])
        length = min(length, facts.max_position_embeddings or length)
        lora: dict[str, Any] = {"r": draw.choice([8, 16, 16, 32, 64])}
        extras: list[dict[str, Any]] = [
            {"modules_to_save": ["lm_head"]},
            {"lora_dropout": 0.05},
            {"use_dora": True},
        ]
        lora |= draw.choice([{}] * 7 + extras[: 1 if facts.moe else 3])
        if draw.random() < 0.15 and facts.model_type != "phi3":
            lora["target_modules"] = ["q_proj", "v_proj"]
        modes = ["4bit"] * 6 + ["none"] * 3 + ["8bit"] * ("use_dora" not in lora)
        cases.append(
            Case(
                model,
                batch_size=draw.choice([size for size in (1, 2, 4, 8, 16) if size * length <= 8192]),
                length=length,
                checkpointing=draw.random() < 0.5,
                quantization="none" if facts.mxfp4 else draw.choice(modes),
                gpu=draw.choice(["T4", "T4", "L4"]),
                packing=draw.random() < 0.4 and not facts.hybrid,
                optim=draw.choice(["adamw_torch_fused"] * 5 + ["adamw_8bit", "adamw_torch", "adafactor"]),
                double_quant=draw.random() < 0.8,
                generation=draw.choice([(4, 256), (8, 1024), (2, 2048)]),
                lora=lora,
            )
        )
    return cases
