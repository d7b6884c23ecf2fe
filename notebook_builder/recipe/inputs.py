"""The options that say what is trained on what: model, data and hardware."""

from typing import Literal

from .mappings import Literals
from .methods import WITH_CHATS
from .option import Auto, Section, option

PLACE = r"[^\x00-\x1f]{1,1000}"
PAIRS, MATHS = "trl-lib/ultrafeedback_binarized", "openai/gsm8k"
SMALL, MIDDLING = "Qwen/Qwen2.5-1.5B-Instruct", "Qwen/Qwen3-4B-Instruct-2507"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class ModelOptions(Section):
    group = "model"

    id: str = option(
        "Qwen/Qwen3-8B",
        "Model",
        "A model from the list or any Hub id; on your own machine, also a folder. "
        "Smaller models train faster, and often do as well on a narrow task. To classify, auto takes a small "
        "encoder for the rows' language.",
        pattern=(PLACE, "a Hub id such as Qwen/Qwen3-8B, or a folder"),
        by_method={
            "dpo": MIDDLING,
            "kto": MIDDLING,
            "grpo": SMALL,
            "rloo": SMALL,
            "reward": SMALL,
            "classify": "auto",
        },
    )
    adapter: str = option(
        "",
        "Start from an adapter",
        "An earlier run's adapter for this model, as a Hub id, a folder or its results.zip. It is trained "
        "further, and is the reference that preference and reinforcement training keep near.",
        pattern=(f"|{PLACE}", "a Hub id, a folder or a zip file"),
    )
    revision: str = option(
        "main",
        "Revision",
        "A branch, tag or commit. Name a commit to get the same weights when you run again months later.",
        expert=True,
        pattern=(r"[\w][\w./-]{0,199}", "a branch, tag or commit such as main"),
    )
    attn_implementation: Literal["auto", "sdpa", "eager", "flash_attention_2"] = option(
        "auto",
        "Attention",
        "auto takes sdpa, or eager for a model that needs it. FlashAttention needs an L4 or newer.",
        expert=True,
    )
    chat_template: Literal["auto", "chatml", "none"] = option(
        "auto",
        "Chat template",
        "auto keeps the model's own, and gives ChatML to a model that has none. Choose chatml for a base "
        "model that ships a template it was never trained on. With none, the answer simply continues the prompt.",
        expert=True,
        methods=WITH_CHATS,
    )
    enable_thinking: bool | Auto = option(
        "auto",
        "Thinking",
        "For models that can reason before they answer, such as Qwen3. auto turns it on when your answers hold "
        "that reasoning. Turn it on for rewards to shape it. Training and the later prompts use the same setting.",
        expert=True,
        methods=WITH_CHATS,
    )
    padding_side: Literal["right", "left"] = option(
        "right",
        "Padding side",
        "Saved with the tokenizer, for your own batches later. TRL always pads training batches on the "
        "right, and the notebook pads on the left when it generates.",
        expert=True,
    )
    pad_token: Literal["auto", "eos"] = option(
        "auto",
        "Pad token",
        "auto keeps the tokenizer's own and falls back to its end token; eos always uses the end token. "
        "It is saved with the tokenizer. The stop token is trained either way.",
        expert=True,
    )
    tokenizer: str = option(
        "",
        "Tokenizer",
        "Another model's tokenizer and chat template, with the same vocabulary. Left empty, the model's own.",
        expert=True,
        pattern=(f"|{PLACE}", "a Hub id or a folder"),
    )
    tokenizer_kwargs: dict = option(
        Literals(),
        "Tokenizer arguments",
        "For the tokenizer's from_pretrained, such as an eos_token or a chat_template of your own.",
        expert=True,
        needs_consent=True,
    )
    model_init_kwargs: dict = option(
        Literals(),
        "Model arguments",
        "For the model's from_pretrained, to change its config, as in {attention_dropout: 0.1}.",
        expert=True,
        needs_consent=True,
    )


class DataOptions(Section):
    group = "data"

    source: str = option(
        "databricks/databricks-dolly-15k",
        "Data set",
        "A Hub data set or a file: CSV, TSV, JSON, JSON Lines, Excel, Parquet or plain text, gzipped too. "
        "Pictures, clips and documents may come in a zip or, on your own machine, a folder.",
        pattern=(PLACE, "a Hub id such as databricks/databricks-dolly-15k, or a file"),
        by_method={
            "dpo": PAIRS,
            "kto": "trl-lib/kto-mix-14k",
            "grpo": MATHS,
            "rloo": MATHS,
            "reward": PAIRS,
            "classify": "sample-tickets.csv",
        },
    )
    config: str = option("", "Config", "For a Hub data set that has several, such as main.", expert=True)
    split: str = option(
        "auto",
        "Split",
        "The Hub split to train on. auto takes train, or the one whose name is closest to it.",
        expert=True,
        pattern=(r"[\w.-]+", "auto, or a split's name such as train"),
    )
    max_rows: int | Literal["auto", "all"] = option(
        "auto",
        "Row limit",
        "Use a random sample of this many rows. auto uses all of a file, and 500 rows of a Hub data set "
        "for a quick first run.",
        low=1,
        high=100_000_000,
    )
    eval_source: str = option(
        "",
        "Evaluation data",
        "Rows to measure on, in the same shape. Training leaves out their copies. Left empty, a zip's test "
        "folder is taken, or else 10% of the training rows are held out, 200 at most. For another sheet of the "
        "same workbook, give the same file and name the sheet.",
    )
    eval_split: str = option(
        "auto",
        "Evaluation split",
        "The split to measure on when the evaluation data is on the Hub. auto takes test or validation.",
        expert=True,
        pattern=(r"[\w.-]+", "auto, or a split's name such as test"),
    )
    format: Literal["auto", "messages", "alpaca", "columns", "text", "preference", "labels", "prompts"] = (
        option(
            "auto",
            "Shape",
            "How to read the columns. Set it when they could be read in two ways.",
            expert=True,
            methods=WITH_CHATS,
        )
    )
    prompt_column: str = option(
        "",
        "Prompt column",
        "What the user says. Usual names are found unaided. A path such as turns[0].text reaches inside a column. "
        "To classify a pair of texts, name both, with a comma between.",
    )
    response_column: str = option(
        "",
        "Response column",
        "What the model should answer. For chats or plain text, the column that holds them. For rewards, the "
        "right answer. It may be a path such as answers.text[0]. To classify: the label, or several columns of 0 "
        "and 1 with commas between.",
    )
    media_column: str = option(
        "auto",
        "Picture or clip column",
        "auto finds it, and none trains on the text alone. Name it for data that only the notebook sees, so that "
        "a model which also takes plain text, such as Gemma, is trained on the pictures.",
        expert=True,
        pattern=(PLACE, "auto, none, or the names of columns"),
    )
    prompt_template: str = option(
        "",
        "Prompt template",
        "Builds the prompt from several columns, as in Review: {text}. Write {{ and }} for plain braces. "
        "For pictures, it may be a fixed question.",
        multiline=True,
    )
    system_prompt: str = option(
        "",
        "System prompt",
        "Put before every conversation that has none of its own. Use the same one with the finished model.",
        multiline=True,
        methods=WITH_CHATS,
    )
    train_on: Literal["assistant", "last", "everything"] = option(
        "assistant",
        "Train on",
        "Which tokens count in the loss: all assistant turns, only the last one (when earlier answers are "
        "just context), or everything, prompts included.",
        expert=True,
        methods=("sft",),
    )
    answer_kind: Literal["auto", "labels", "json", "numbers", "tool_calls", "short_text", "long_text"] = (
        option(
            "auto",
            "Kind of answer",
            "It decides the automatic settings and how answers are graded. auto tells it from the rows.",
            expert=True,
            methods=("sft",),
        )
    )
    needs_answers: bool = option(
        False,
        "Rows need answers",
        "Finds the column of answers beside a column of text, and refuses plain text unless the shape says text. "
        "The goals that teach answers turn it on.",
        expert=True,
        methods=("sft",),
    )
    merge_labels: bool = option(
        True,
        "Merge label spellings",
        "Labels that differ only in case or spacing become the commonest of them. Turn it off where A and a "
        "are different labels.",
        expert=True,
        methods=("sft", "classify"),
    )
    seed: int = option(
        42,
        "Shuffle seed",
        "Decides which rows are sampled and held out, their order, and how the adapter starts.",
        expert=True,
        low=0,
        high=2**32 - 1,
    )
    read_in_notebook: bool = option(
        False,
        "Private file",
        "For data that must not leave your hands: the data set is then a path that only the notebook opens, "
        "such as /content/drive/MyDrive/rows.csv. Nothing can be previewed or checked beforehand.",
        expert=True,
    )
    sheet: str = option("", "Sheet", "For a workbook with data on several sheets.", expert=True)
    encoding: str = option(
        "auto", "Encoding", "Set it, to cp1251 for instance, if the preview shows wrong letters.", expert=True
    )
    delimiter: str = option(
        "auto",
        "Separator",
        "Set it if the preview splits the columns wrongly.",
        expert=True,
        pattern=(r"auto|tab|[^\r\n\"]", "auto, tab, or one character such as ;"),
    )
    header_row: int | Auto = option(
        "auto",
        "Header row",
        "The line or row that names the columns, if the wrong one is taken. With 0 there is none, and they "
        "are called column 1, column 2 and so on.",
        expert=True,
        low=0,
        high=1_000_000,
    )
    eval_prompt_column: str = option(
        "", "Evaluation prompt column", "Where it differs from the training data's.", expert=True
    )
    eval_response_column: str = option(
        "", "Evaluation response column", "Where it differs from the training data's.", expert=True
    )
    eval_prompt_template: str = option(
        "",
        "Evaluation prompt template",
        "The training data's template, with the evaluation data's column names where those differ.",
        expert=True,
        multiline=True,
    )
    eval_sheet: str = option(
        "", "Evaluation sheet", "Where it differs from the training data's.", expert=True
    )
    eval_encoding: str = option(
        "same", "Evaluation encoding", "same takes the training data's setting; auto finds it.", expert=True
    )
    eval_delimiter: str = option(
        "same",
        "Evaluation separator",
        "same takes the training data's setting; auto finds it.",
        expert=True,
        pattern=(r"same|auto|tab|[^\r\n\"]", "same, auto, tab, or one character such as ;"),
    )
    eval_header_row: int | Auto = option(
        "auto",
        "Evaluation header row",
        "The line or row that names the evaluation data's columns, or 0 for none.",
        expert=True,
        low=0,
        high=1_000_000,
    )


class HardwareOptions(Section):
    group = "hardware"

    gpu: Literal["T4", "2xT4", "L4", "A100-40GB", "A100-80GB", "H100", "cpu"] | float = option(
        "T4",
        "GPU",
        "What the run is planned for; free Colab has the T4. For another card, type its size in GiB. "
        "The notebook adapts to the GPU that it finds.",
        low=2,
        high=1024,
        units=("GiB", "GB", "G"),
    )
    num_gpus: int | Auto = option(
        "auto",
        "GPUs a machine",
        "Each gets a process. auto takes two for 2xT4, and otherwise one. For cpu, the number of processes.",
        expert=True,
        low=1,
        high=16,
    )
    num_nodes: int = option(
        1,
        "Machines",
        "With more than one, take the script or the bundle, and put the output folder on a disk that all share.",
        expert=True,
        low=1,
        high=256,
    )
    strategy: Literal["ddp", "fsdp"] = option(
        "ddp",
        "Strategy",
        "With several GPUs. ddp gives each a whole copy and is the faster; fsdp splits a model that does not fit one.",
        expert=True,
    )
    ddp_timeout: int = option(
        1800,
        "Timeout",
        "Seconds that a process waits for the others. Raise it for a very long download or evaluation.",
        expert=True,
        low=10,
        high=1_000_000,
        passes_to="trainer",
        quiet=True,
    )
    ddp_find_unused_parameters: bool | Auto = option(
        "auto",
        "Find unused parameters",
        "Needed when a batch may leave some trained weights out, and slower. auto turns it on "
        "for a mixture of experts.",
        expert=True,
        passes_to="trainer",
    )
    dispatch_batches: bool = option(
        False,
        "Dispatch batches",
        "One process reads the batches and hands them out. For a data set that only it should read.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )
    split_batches: bool = option(
        False,
        "Split batches",
        "The batch size then counts over all GPUs together, and must divide among them.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )
    even_batches: bool = option(
        True,
        "Even batches",
        "Repeats a few rows so that each GPU gets a last batch. Turn it off only when the rows divide evenly.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )
