"""Ways to start an adapter: on the top layers only, from the weights' own directions, or from an earlier one."""

import copy
import hashlib
import json
import re
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from peft.tuners.tuners_utils import _maybe_include_all_linear_layers, check_target_module_exists
from peft.utils import load_peft_weights
from peft.utils.transformers_weight_conversion import convert_peft_config_for_transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

ADAPTER_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")


def only_top_layers(model: PreTrainedModel, config: LoraConfig, count: int) -> LoraConfig:
    """The same config with its targets named one by one: those in the last `count` layers of each stack."""

    def is_on_top(name: str) -> bool:
        found = re.match(r"(.+?)\.(\d+)\.", name)
        return bool(found and int(found[2]) >= len(model.get_submodule(found[1])) - count)

    # PEFT's own layers_to_transform takes neither all-linear nor experts, nor stacks of two depths.
    config = copy.deepcopy(config)
    convert_peft_config_for_transformers(config, model, None)
    _maybe_include_all_linear_layers(config, model)
    modules = {name for name, _ in model.named_modules() if check_target_module_exists(config, name)}
    endings = tuple(f".{name}" for name in config.target_parameters or ())
    experts = [name for name, _ in model.named_parameters() if name.endswith(endings)]
    config.target_modules = set(filter(is_on_top, modules))
    config.target_parameters = list(filter(is_on_top, experts)) or None
    if not (config.target_modules or config.target_parameters):
        raise ValueError(f"The last {count} layers hold none of the target modules. Raise TOP_LAYERS.")
    return config


def pair_lora_matrices(weights: dict[str, torch.Tensor]) -> list[tuple[str, str]]:
    ending = re.compile(r"(\.lora_(?:embedding_)?)A(\.weight)?$")
    return [(name, ending.sub(r"\1B\2", name)) for name in weights if ending.search(name)]


class AdapterStart:
    """PiSSA and OLoRA take B0 A0 out of the base weights, so what training adds to those is B A - B0 A0."""

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self.weights = weights

    def save(self, model: PeftModel, folder: str | Path) -> None:
        """Write an ordinary adapter, of twice the rank, that fits the untouched base model."""
        model.save_pretrained(folder, selected_adapters=["default"], save_embedding_layers=False)
        self.convert(folder)

    def convert(self, folder: str | Path) -> None:
        """Rewrite an adapter that PEFT has saved from the live model."""
        file, config_file = Path(folder, ADAPTER_WEIGHT_FILES[0]), Path(folder, "adapter_config.json")
        weights = {name: weight.clone() for name, weight in load_file(file).items()}
        for a, b in pair_lora_matrices(weights):
            # As B (A - A0) + (B - B0) A0, no two large terms have to cancel, which 16 bits would get wrong.
            weights[a] = torch.cat([weights[a].float() - self.weights[a], self.weights[a]])
            weights[b] = torch.cat([weights[b].float(), weights[b].float() - self.weights[b]], dim=1)
        save_file(weights, file, metadata={"format": "pt"})
        config = json.loads(config_file.read_bytes())
        config["lora_alpha"] *= 2**0.5 if config["use_rslora"] else 2  # The scale stays as it was.
        config |= {"r": 2 * config["r"], "init_lora_weights": True}
        config_file.write_text(json.dumps(config, indent=2, sort_keys=True))

    def load(self, model: PeftModel, folder: str | Path) -> None:
        """Read what `save` wrote back into the live model."""
        set_peft_model_state_dict(model, self.read(Path(folder, ADAPTER_WEIGHT_FILES[0])))

    def read(self, file: Path) -> dict[str, torch.Tensor]:
        """The live model's weights, from a checkpoint's file or from a converted one."""
        weights = load_file(file)
        for a, b in pair_lora_matrices(weights):
            if weights[a].shape != self.weights[a].shape:
                weights[a], weights[b] = torch.add(*weights[a].chunk(2)), weights[b].chunk(2, dim=1)[0]
        return weights


def remember_start(model: PeftModel) -> AdapterStart:
    """Record the initial adapter of PiSSA or OLoRA, so that the saved one fits the original weights.

    Call it right after get_peft_model has run PiSSA or OLoRA.
    """
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    pairs, rank = pair_lora_matrices(weights), model.peft_config["default"].r
    if (most := min(len(weights[a]) for a, _ in pairs)) < rank:
        raise ValueError(f"This initialisation cannot give a layer of width {most} the rank {rank}. Lower r.")
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            # TRL adds its reference adapter from the same config, which would rewrite the base a second time.
            layer.pissa_init = layer.olora_init = lambda *_: None
    names = [name for pair in pairs for name in pair]
    return AdapterStart({name: weights[name].detach().to("cpu", torch.float32, copy=True) for name in names})


def fetch_adapter(adapter: str | Path) -> Path:
    """The folder of an adapter that can be trained further, fetched if it is on the Hub."""
    folder = Path(adapter).expanduser()
    if not folder.is_dir():
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(adapter)):
            raise RuntimeError(f"There is no folder {adapter}. Name the adapter folder of the earlier run.")
        wanted = [*ADAPTER_WEIGHT_FILES, "*.json", "*.jinja", "*.model", "*.tiktoken", "*.txt", "README.md"]
        try:
            folder = Path(snapshot_download(str(adapter), allow_patterns=wanted, ignore_patterns=["*/*"]))
        except Exception as error:  # missing, refused or out of reach: the client has errors for each
            raise RuntimeError(
                f"The adapter {adapter} is no folder here, and the Hub did not give it. {error}"
            ) from None
    if not (folder / "adapter_config.json").is_file():
        inner = f" Name {folder / 'adapter'}." if (folder / "adapter/adapter_config.json").is_file() else ""
        raise RuntimeError(f"{adapter} has no adapter_config.json, so it is not an adapter.{inner}")
    try:
        config = dict(json.loads((folder / "adapter_config.json").read_bytes()))
    except (TypeError, ValueError):
        raise RuntimeError(f"The adapter_config.json of {adapter} cannot be read.") from None
    if config.get("peft_type") != "LORA":
        raise RuntimeError(f"{adapter} is an adapter of the type {config.get('peft_type')}, not LoRA.")
    start = config.get("init_lora_weights", True)
    if start not in (True, False, "gaussian", "orthogonal", "eva"):
        raise RuntimeError(
            f"{adapter} was started with {start}, and does not fit the model's own weights. "
            "Name the finished run's adapter folder, not a checkpoint."
        )
    if not any((folder / name).is_file() for name in ADAPTER_WEIGHT_FILES):
        raise RuntimeError(f"{adapter} has no {ADAPTER_WEIGHT_FILES[0]}. Copy or upload it again.")
    return folder


def fingerprint_adapter(adapter: str | Path, folder: str | Path | None = None) -> str:
    """Stop now if the adapter cannot be used. Returns a name for its weights, so that new ones make a new run."""
    place = fetch_adapter(adapter)
    if folder is not None and place.resolve().is_relative_to(Path(folder).resolve()):
        raise RuntimeError(
            f"The adapter is inside {folder}, which this run rearranges. Set another OUTPUT_DIR."
        )
    weights = next(place / name for name in ADAPTER_WEIGHT_FILES if (place / name).is_file())
    try:
        if weights.suffix == ".safetensors":
            safe_open(weights, "pt")
    except SafetensorError:
        raise RuntimeError(f"The weights of {adapter} are cut short or damaged. Copy them again.") from None
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    config = json.loads((place / "adapter_config.json").read_bytes())
    digest.update(repr([config.get("lora_alpha"), config.get("use_rslora")]).encode())
    return digest.hexdigest()[:16]


def find_tokenizer(adapter: str | Path, model_id: str) -> str:
    """The place of the tokenizer that the adapter was trained with, template and all."""
    folder = fetch_adapter(adapter)
    whole = all((folder / name).is_file() for name in ("tokenizer_config.json", "tokenizer.json"))
    return str(folder) if whole else model_id


def continue_adapter(model: PreTrainedModel, adapter: str | Path, task_type: str | None) -> PeftModel:
    """The model with an earlier adapter on it, ready to train. A reward model gets a new head if need be."""
    folder = fetch_adapter(adapter)
    config, stored = LoraConfig.from_pretrained(str(folder)), load_peft_weights(str(folder), device="cpu")
    earlier_task = config.task_type or ("CAUSAL_LM" if task_type == "SEQ_CLS" else task_type)
    new_head = (earlier_task, task_type) == ("CAUSAL_LM", "SEQ_CLS")
    if earlier_task != task_type and not new_head:
        raise RuntimeError(f"{adapter} is an adapter for {earlier_task}, and this run needs {task_type}.")
    if new_head:  # A model that scores has no layer that writes.
        stored = {name: weight for name, weight in stored.items() if ".lm_head." not in name}
        config.modules_to_save = [name for name in config.modules_to_save or () if name != "lm_head"]
    trained_on = config.base_model_name_or_path or "another model"
    config.task_type, config.inference_mode, config.init_lora_weights = task_type, False, True
    config.base_model_name_or_path = config.revision = None

    def refuse(cause: object) -> RuntimeError:
        return RuntimeError(f"{adapter} does not fit this model: {cause}. It was trained on {trained_on}.")

    try:
        model = get_peft_model(model, config)
    except ValueError as error:
        raise refuse("the model has none of its layers") from error
    own = get_peft_model_state_dict(model, save_embedding_layers=False)
    if new_head:
        stored = {name: own[name] for name in own if name.startswith("base_model.model.score.")} | stored
    # PEFT may have stored the model's embeddings too. Had they changed, the new adapter would lose that.
    live = model.state_dict()
    for name in [name for name in stored if name in live and name not in own]:
        if not torch.equal(stored.pop(name).to(live[name]), live[name]):
            raise refuse(f"it brings its own {name.removeprefix('base_model.model.')}")
    try:
        result = set_peft_model_state_dict(model, stored)
    except KeyError as error:
        raise refuse(f"it lacks {error}") from None
    except RuntimeError as error:
        raise refuse("its layers have other sizes") from error
    missing = [name for name in result.missing_keys if "lora_" in name]
    if missing or result.unexpected_keys:
        cause = f"it lacks {missing[0]}" if missing else f"there is no place for {result.unexpected_keys[0]}"
        raise refuse(cause.replace("base_model.model.", ""))
    return model
