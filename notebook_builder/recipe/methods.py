"""The training methods, and the options that only some of them have."""

from typing import Literal

from .mappings import Literals
from .option import Auto, Section, option, trainer_option

Method = Literal["sft", "dpo", "kto", "grpo", "rloo", "reward", "classify", "embed"]
WITH_CHATS = ("sft", "dpo", "kto", "grpo", "rloo", "reward")
WITH_REFERENCE = ("dpo", "kto")
REINFORCEMENT = ("grpo", "rloo")
WHILE_VLLM = ("generation.use_vllm", (True,))
WHILE_COLOCATED = ("generation.vllm_mode", ("colocate",))
WHILE_SERVER = ("generation.vllm_mode", ("server",))
Reward = Literal["exact_match", "final_number", "regex", "valid_json", "length", "model", "custom"]
DpoLoss = Literal[
    "sigmoid",
    "sft",
    "hinge",
    "ipo",
    "robust",
    "sigmoid_norm",
    "apo_zero",
    "apo_down",
    "nca_pair",
    "sppo_hard",
]
EXAMPLE_REWARD = """def reward(completions, **columns):
    return [float(completion[0]["content"].endswith(".")) for completion in completions]"""


class TopOptions(Section):
    """Those that stand in no group."""

    group = ""

    method: Method = option(
        "sft",
        "Method",
        "sft imitates answers. dpo learns from a better and a worse answer, kto from good or bad ones. "
        "grpo and rloo try answers and learn from rewards. reward trains a model that scores answers. "
        "classify gives a text or an image its labels or a number. embed trains a model that finds passages.",
    )
    extra: dict = option(
        Literals(),
        "Extra arguments",
        "Any other field of the trainer's config, as in {data_seed: 7}. Values are passed as they are.",
        expert=True,
        needs_consent=True,
    )


class PreferenceOptions(Section):
    group = "preference"
    methods = WITH_REFERENCE

    beta: float = option(
        0.1,
        "Beta",
        "How close the model stays to the reference model. Raise it to 0.3 if its answers degrade.",
        low=0.0001,
        high=100,
        passes_to="trainer",
    )
    loss_type: tuple[DpoLoss, ...] = trainer_option(
        ("sigmoid",),
        "Loss",
        "sigmoid is the original. Add sft when the model cannot write the chosen answers yet; try ipo "
        "against overfitting, and robust for noisy labels. Several are added up.",
        methods=("dpo",),
    )
    label_smoothing: float = trainer_option(
        0.1,
        "Label smoothing",
        "The fraction of pairs that you believe to be the wrong way round.",
        low=0,
        high=0.49,
        applies=("preference.loss_type", ("robust",)),
    )
    desirable_weight: float | Auto = option(
        "auto",
        "Weight of good answers",
        "With both weights on auto, the rarer kind is raised to weigh the same as the other, if that has over "
        "twice its rows. Otherwise auto is 1.",
        low=0.001,
        high=1000,
        methods=("kto",),
        passes_to="trainer",
        quiet=True,
    )
    undesirable_weight: float | Auto = option(
        "auto",
        "Weight of bad answers",
        "As the weight of good answers.",
        low=0.001,
        high=1000,
        methods=("kto",),
        passes_to="trainer",
        quiet=True,
    )


def _weight(reward: str, label: str, help: str) -> float:
    return option(1.0, f"{label}: weight", help, low=-1000, high=1000, applies=("rewards.use", (reward,)))


class RewardOptions(Section):
    group = "rewards"
    methods = REINFORCEMENT

    use: tuple[Reward, ...] = option(
        ("final_number",),
        "Rewards",
        "What makes an answer good. They are weighted and added up. The model learns only where some of its "
        "answers to a prompt score higher than others.",
    )
    exact_match_weight: float = _weight(
        "exact_match", "Exact match", "1 when the answer equals the reference, ignoring case and spacing."
    )
    final_number_weight: float = _weight(
        "final_number", "Final number", "1 when the answer ends on the same number as the reference."
    )
    regex_weight: float = _weight("regex", "Regular expression", "1 when the pattern is found in the answer.")
    pattern: str = option(
        "",
        "Pattern",
        r"Python's syntax. It may match anywhere: start with ^ and end with $ to hold the whole answer to it.",
        pattern=(r"(?s).{0,2000}", "a regular expression of up to 2,000 characters"),
        multiline=True,
        applies=("rewards.use", ("regex",)),
    )
    valid_json_weight: float = _weight(
        "valid_json", "Valid JSON", "1 when the answer is a JSON object or list."
    )
    length_weight: float = _weight(
        "length", "Length", "1 at the target length, and less the further the answer is from it."
    )
    target_characters: int = option(
        200,
        "Target length",
        "In characters. Keep it within what the completion length allows, at about four to a token.",
        low=1,
        high=1_000_000,
        applies=("rewards.use", ("length",)),
    )
    model_weight: float = _weight("model", "Reward model", "The score of a model that judges answers.")
    model_id: str = option(
        "",
        "Reward model",
        "A Hub id or a folder: a reward model, a text classifier, or the adapter of a run with method reward.",
        pattern=(r"[^\x00-\x1f]{0,1000}", "a Hub id or a folder"),
        applies=("rewards.use", ("model",)),
    )
    model_label: str = option(
        "",
        "Label to reward",
        "For a classifier with several labels: the one whose probability is the reward, such as POSITIVE.",
        applies=("rewards.use", ("model",)),
    )
    custom_weight: float = _weight("custom", "Your function", "What your own function returns.")
    code: str = option(
        EXAMPLE_REWARD,
        "Your function",
        "Python, as TRL takes it: a function named reward that returns a number for each completion. It also "
        "gets prompts, answer and your other columns, as lists. Only the notebook runs it.",
        pattern=(r"[^\x00]{0,20000}", "Python code of up to 20,000 characters"),
        multiline=True,
        needs_consent=True,
        applies=("rewards.use", ("custom",)),
    )


class GenerationOptions(Section):
    group = "generation"
    methods = REINFORCEMENT

    num_generations: int = option(
        8,
        "Generations per prompt",
        "They are compared with each other. More give a steadier signal, and take longer.",
        low=2,
        high=256,
        by_method={"rloo": 4},
        passes_to="trainer",
    )
    max_completion_length: int = option(
        256,
        "Completion length",
        "Answers are cut at this many tokens. Time grows with it; a model that thinks needs 1,024 or more.",
        low=1,
        high=131_072,
        passes_to="trainer",
    )
    temperature: float = option(
        1.0,
        "Temperature",
        "Raise it when a prompt's answers are all alike; lower it when they are nonsense.",
        low=0.05,
        high=5,
        passes_to="trainer",
    )
    beta: float = trainer_option(
        0.0,
        "KL penalty",
        "Keeps the model near the reference, at the cost of one more pass. Try 0.04 with a reward model, "
        "which is easy to fool.",
        low=0,
        high=100,
    )
    num_iterations: int = trainer_option(
        1,
        "Updates per generation",
        "Steps taken on the same answers. 2 to 4 save time when generating is the slow part.",
        low=1,
        high=64,
        quiet=True,
    )
    log_completions: bool = trainer_option(
        False,
        "Log completions",
        "Print the answers and their rewards, and keep them in the output folder, to see what is rewarded.",
        needs_consent=True,  # A tracker gets them too.
        quiet=True,
    )
    use_vllm: bool = trainer_option(
        False,
        "vLLM (untested)",
        "Generates faster, but holds a second, 16-bit copy of the model. This has not been run on a GPU.",
        quiet=True,
    )
    vllm_mode: Literal["colocate", "server"] = trainer_option(
        "colocate",
        "vLLM mode",
        "colocate shares the training GPUs. server uses a vLLM server that you start on other GPUs.",
        needs_consent=True,
        applies=WHILE_VLLM,
    )
    vllm_gpu_memory_utilization: float = trainer_option(
        0.3,
        "vLLM memory fraction",
        "The fraction of each GPU that vLLM takes. It must hold the 16-bit model and its cache.",
        low=0.05,
        high=0.95,
        applies=WHILE_COLOCATED,
    )
    vllm_tensor_parallel_size: int = trainer_option(
        1,
        "vLLM tensor parallel size",
        "Splits vLLM's copy over this many GPUs, when one cannot hold it.",
        low=1,
        high=64,
        applies=WHILE_COLOCATED,
    )
    vllm_max_model_length: int | Auto = trainer_option(
        "auto",
        "vLLM context",
        "Prompt and answer together. auto follows the max length; a longer one takes more memory.",
        low=8,
        high=1_048_576,
        applies=WHILE_COLOCATED,
    )
    vllm_server_base_url: str = trainer_option(
        "http://localhost:8000",
        "vLLM server",
        "Where your server listens. It is sent the prompts and the trained weights.",
        pattern=(r"https?://[\w.:\[\]/-]{1,200}", "an address such as http://localhost:8000"),
        needs_consent=True,
        applies=WHILE_SERVER,
    )
    vllm_server_timeout: float = trainer_option(
        240.0,
        "vLLM timeout",
        "Seconds to wait for the server. Raise it when a large model is slow to load.",
        low=1,
        high=86_400,
        applies=WHILE_SERVER,
        quiet=True,
    )
