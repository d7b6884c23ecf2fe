"""The matrix of the tasks with other models or other rows: classifying, pictures, speech, documents and search."""

from tests.matrix import cases
from tests.matrix.cases import Rule
from tests.matrix.pairwise import cover
from tests.support.documents import as_markdown, sections
from tests.support.samples import pairs, recipe_of, write_rows
from tests.support.search import catalogue
from tests.support.tiny_media import colour_folders, tones, write_zip

SEEING = ["smolvlm", "gemma3_vision", "gemma4", "qwen3_vl"]
MEDIA, HEADS = [*SEEING, "whisper"], ["bert", "classify", "dinov2"]
EMBEDDERS = ["embed_bert", "embed"]
TASKS = {
    **{family: {"media.resolution": 64} for family in SEEING},
    "whisper": {},
    **{name: {"method": "classify"} for name in HEADS},
    "documents": {"documents.passage_length": 60},
    "questions": {"documents.learn": "questions"},
    "lookup": {"documents.learn": "lookup"},
    **{name: {"method": "embed"} for name in EMBEDDERS},
}
SHARED = ("quantization", "lora", "export", "optimizer", "scheduler", "precision", "checkpointing")
DIMENSIONS = {
    "task": TASKS,
    **{name: cases.DIMENSIONS[name] for name in SHARED},
    "source": {"carried": {}, "private": {"data.read_in_notebook": True}},
    "part": cases.offered("media.train"),
}
PLAIN = {
    "task": "documents",
    **{name: cases.PLAIN[name] for name in SHARED},
    "source": "carried",
    "part": "auto",
}

RULES = {
    **{name: cases.RULES[name] for name in ("dora in 8 bits", "quantized starts")},
    "float16 overflows": Rule(
        "overflow in float16", {"precision": ["fp16"], "task": ["gemma3_vision", "gemma4"]}
    ),
    "ollama and media": Rule("text models only", {"export": ["ollama"], "task": MEDIA}),
    "ollama and heads": Rule("cannot hold a classification head", {"export": ["ollama"], "task": HEADS}),
    "ollama and plain text": Rule("trains no chat format", {"export": ["ollama"], "task": ["documents"]}),
    "ollama and embedders": Rule("chat models only", {"export": ["ollama"], "task": EMBEDDERS}),
    "ollama and lookup": Rule("cannot look the documents up", {"export": ["ollama"], "task": ["lookup"]}),
    "no lm_head": Rule(
        "has no lm_head|no module named", {"lora": ["saved head"], "task": [*HEADS, *EMBEDDERS, "whisper"]}
    ),
    "a head starts afresh": Rule("starts from the model itself", {"lora": ["continued"], "task": HEADS}),
    "a frozen tower has frozen biases": Rule(
        "include those of the tower",
        {"lora": ["all biases"], "part": ["auto", "language", "projector"], "task": SEEING},
    ),
    "parts need all layers": Rule(
        "only with target_modules all-linear",
        {"part": ["projector", "tower"], "lora": ["attention", "top layers"], "task": SEEING},
    ),
}


def rules_against(case):
    return [name for name, rule in RULES.items() if rule.holds(case)]


def write_data(task, folder):
    if task in (*MEDIA, "dinov2"):
        return write_zip(folder / "data.zip", tones(20) if task == "whisper" else colour_folders(21))
    if task in EMBEDDERS:
        return write_rows(folder / "rows.jsonl", catalogue()[::4])
    if task in HEADS:
        return write_rows(folder / "rows.jsonl", pairs(24))
    (folder / "manual.md").write_bytes(as_markdown(sections(6, paragraphs=1)))
    return str(folder / "manual.md")


def recipe_for(case, model, folder, earlier=None):
    """`earlier` makes an adapter for this task, for the case that continues one."""
    short_run = cases.SHORT_RUN | {"model.id": model, "data.source": write_data(case["task"], folder)}
    particular = {"hardware.gpu": "L4"} if case["precision"] == "bf16" else {}
    if case["lora"] == "attention" and case["task"].endswith("bert"):
        particular["lora.target_modules"] = ["query", "value"]
    if case["lora"] == "continued":
        particular["model.adapter"] = earlier(case["task"])
    if case["source"] == "private" and case["task"].startswith("gemma"):
        particular["data.media_column"] = "file_name"
    return recipe_of(short_run, *(DIMENSIONS[name][value] for name, value in case.items()), particular)


EXECUTED, REFUSED_PAIRS = cover(DIMENSIONS, rules_against, cases.SEED, first=("task",))
