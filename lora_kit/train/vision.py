"""Showing images to a model. A frozen tower sees each only once, and what it saw is kept on the disk."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import BaseImageProcessor, PreTrainedModel, Trainer
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.vision_utils import get_vision_window_index

from ..evaluate.passes import in_batches, padded
from ..io.types import Media
from ..media.images import open_image
from ..media.store import MediaStore
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.image_layouts import Gemma3Layout, Gemma4Layout, ImageLayout, QwenLayout
from ..tokens.media_ids import MediaIds, media_in

# By path: what turns the tower's outputs into tokens. Qwen3-VL has several, for several of its layers.
PROJECTORS = r"connector|multi_modal_projector|embed_vision|visual\.(merger|deepstack_merger_list\.\d+)"
TOWER_PATHS = r"vision_model|vision_tower|visual\.(blocks|patch_embed|pos_embed)"
# What sees is small beside the language model, and loses more to rounding.
UNQUANTIZED_PARTS = [
    "lm_head",
    *(f"model.{name}" for name in ("vision_model", "vision_tower", "visual", "connector", "embed_vision")),
]
MIN_FREE_BYTES = 25e9  # Left on the disk for checkpoints and a merged model.


class Tower:
    """Turns the images of a batch into what the language model reads in the place of their tokens."""

    def __init__(self, processor: BaseImageProcessor, layout: ImageLayout, store: MediaStore) -> None:
        self.processor, self.layout, self.store = processor, layout, store

    def look(
        self, body: PreTrainedModel, projectors: list[torch.nn.Module], image: Media
    ) -> list[torch.Tensor]:
        """Passes an image through the tower, and returns what each projector is given."""
        inputs = self.processor(images=[open_image(self.store.files[image["key"]])], return_tensors="pt")
        wanted = {"pixel_values", "image_position_ids", "image_grid_thw"}
        seen: dict[torch.nn.Module, torch.Tensor] = {}
        dtype = ready_tower(body)

        def note(
            projector: torch.nn.Module, given: tuple[torch.Tensor], named: dict[str, torch.Tensor]
        ) -> None:
            seen[projector] = next(iter([*given, *named.values()])).to(dtype)

        with ExitStack() as hooks:
            for projector in projectors:
                hooks.enter_context(projector.register_forward_pre_hook(note, with_kwargs=True))
            body.get_image_features(
                **{name: inputs[name].to(body.device) for name in wanted & {*inputs}}, return_dict=True
            )
        return [seen[projector] for projector in projectors]

    def recall(
        self, body: PreTrainedModel, projectors: list[torch.nn.Module], image: Media
    ) -> list[torch.Tensor]:
        """The same for a frozen tower. The folder belongs to this copy of the model, and goes with it."""
        if "images_seen" not in vars(body):
            body.images_seen = tempfile.TemporaryDirectory()
        path = Path(body.images_seen.name, f"{image['key']}-{self.layout.resolution}")
        if path.exists():
            kept = load_file(path, str(body.device))
            return [kept[str(at)] for at in range(len(kept))]
        with torch.no_grad():
            seen = self.look(body, projectors, image)
        if shutil.disk_usage(path.parent).free > MIN_FREE_BYTES:
            save_file(
                {str(at): each.clone().contiguous() for at, each in enumerate(seen)},
                unfinished := path.with_suffix(".part"),
            )
            unfinished.rename(path)
        return seen

    def inputs(
        self, model: PreTrainedModel, prompts: Sequence[list[int]], side: str = "left"
    ) -> dict[str, object]:
        """The model's arguments for a batch."""
        body = (model.get_base_model() if isinstance(model, PeftModel) else model).model
        ids, mask = padded(model, list(map(list, prompts)), side)
        inputs: dict[str, object] = {"input_ids": ids, "attention_mask": mask}
        if not (images := [each for prompt in prompts for each in media_in(prompt)]):
            return inputs
        projectors = [module for path, module in body.named_modules() if re.fullmatch(PROJECTORS, path)]
        adapted = (name for name, _ in body.named_parameters() if ".default" in name)
        see = self.look if any(re.match(TOWER_PATHS, name) for name in adapted) else self.recall
        features = []
        dtype = ready_tower(body)
        # A projector that is trained whole is held in float32.
        with torch.autocast(body.device.type, dtype, enabled=dtype != torch.float32):
            for image in images:
                pairs = zip(projectors, see(body, projectors, image), strict=True)
                features.append([projector(seen).flatten(end_dim=-2) for projector, seen in pairs])
        tokens, *deeper = map(list, zip(*features, strict=True))
        is_image = (ids == body.config.image_token_id).long()
        if isinstance(self.layout, Gemma3Layout):
            inputs["token_type_ids"], tokens = is_image, torch.stack(tokens)
        elif isinstance(self.layout, Gemma4Layout):
            inputs["mm_token_type_ids"] = is_image
        elif isinstance(self.layout, QwenLayout):
            grids = torch.tensor([[1, *self.layout.grid(each["width"], each["height"])] for each in images])
            grids[:, 1:] *= body.visual.spatial_merge_size
            inputs |= {"mm_token_type_ids": is_image, "image_grid_thw": grids.to(ids.device)}
            if body.config.model_type == "qwen2_5_vl":
                tokens = [in_reading_order(body.visual, *pair) for pair in zip(tokens, grids, strict=True)]
        outputs = BaseModelOutputWithPooling(pooler_output=tokens)
        outputs.deepstack_features = deeper or None
        return inputs | {"mm_encoder_outputs": {"image": outputs}}

    def batch(self, model: PreTrainedModel, sequences: Sequence[Tokens]) -> dict[str, object]:
        """The arguments for the loss, which TRL's head computes without holding all the logits."""
        from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

        base = model.get_base_model() if isinstance(model, PeftModel) else model
        if "forward" not in vars(base):
            add_fused_lm_head(base)
        labels, trained = padded(model, [sequence["labels"] for sequence in sequences])
        inputs = self.inputs(model, [sequence["input_ids"] for sequence in sequences], "right")
        return inputs | {"labels": labels.where(trained == 1, IGNORED), "fused_lm_head": True}

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        def compute(batch: list[int]) -> list[float]:
            return model(**self.batch(model, [sequences[at] for at in batch])).log_probs.sum(1).tolist()

        return in_batches([len(sequence["labels"]) for sequence in sequences], 2048, compute)


def ready_tower(body: PreTrainedModel) -> torch.dtype:
    """Returns the type that it computes in. Qwen2.5-VL's overflows in float16, so it is moved to float32."""
    if body.config.model_type != "qwen2_5_vl":
        return body.dtype
    if body.visual.dtype == torch.float16:
        body.visual.float()
    return body.visual.dtype


def in_reading_order(tower: PreTrainedModel, tokens: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    """Qwen2.5-VL's tower works through an image window by window."""
    sizes = {name: getattr(tower, name) for name in ("spatial_merge_size", "window_size", "patch_size")}
    return tokens[get_vision_window_index(grid[None], **sizes)[0].argsort()]


def collate_images(rows: list[Mapping[str, str | list[int]]]) -> dict[str, object]:
    """The trainer counts the labels. The rest waits for `ImageTrainer`, since a tower may need gradients."""
    labels = torch.nn.utils.rnn.pad_sequence([torch.tensor(row["labels"]) for row in rows], True, IGNORED)
    return {"labels": labels, "rows": json.dumps(rows)}


class ImageTrainer(Trainer):
    """transformers' Trainer, with the images' features taken from `tower`."""

    def __init__(self, *arguments: object, tower: Tower, **named: object) -> None:
        super().__init__(*arguments, data_collator=collate_images, **named)
        self.tower, self.model_accepts_loss_kwargs = tower, True

    def compute_loss(
        self, model: torch.nn.Module, inputs: Mapping[str, str], return_outputs: bool = False, **named: object
    ) -> torch.Tensor:
        sequences: list[Tokens] = [
            {"input_ids": MediaIds(row["input_ids"], json.loads(row["media"])), "labels": row["labels"]}
            for row in json.loads(inputs["rows"])
        ]
        with self.accelerator.autocast():
            batch = self.tower.batch(self.model, sequences)
        loss = super().compute_loss(model, batch, **named)
        return (loss, {}) if return_outputs else loss
