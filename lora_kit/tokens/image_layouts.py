"""How many tokens each family of models spends on an image, and what it writes around them.

`options` makes the model's own image processor agree, so that the saved model sees images as it was trained to.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, cast


@dataclass(frozen=True)
class ImageLayout:
    resolution: int  # An image keeps about as many pixels as a square with this side.
    side: int  # The pixels along the side of one token.
    tile: int = 0  # Those along the side of a square, where the tower takes only squares.

    placeholder: ClassVar[str]  # What the chat template writes for an image.
    token: ClassVar[str]

    @property
    def options(self) -> dict[str, object]:
        return {}

    def text(self, width: int, height: int) -> str:
        """What takes the place of the placeholder."""
        raise NotImplementedError

    def count_tokens(self, width: int, height: int) -> int:
        return self.text(width, height).count(self.token)


class SmolVlmLayout(ImageLayout):
    """One square for the whole image. At a higher resolution, it is also split into squares."""

    placeholder = token = "<image>"

    @property
    def across(self) -> int:
        return max(1, min(6, round(self.resolution / self.tile)))

    @property
    def options(self) -> dict[str, object]:
        return {"do_image_splitting": self.across > 1, "size": {"longest_edge": self.across * self.tile}}

    def text(self, width: int, height: int) -> str:
        edge, square = "<fake_token_around_image>", self.token * (self.tile // self.side) ** 2
        whole, long = f"{edge}<global-img>{square}{edge}", self.across * self.tile
        if self.across == 1:
            return whole
        short = int(long / (width / height) if width >= height else long * (width / height))
        short += short % 2
        short = int(
            long / (long / short) if width >= height else long * (short / long)
        )  # As it is rounded there.
        columns, rows = (self.across, math.ceil(short / self.tile))[:: 1 if width >= height else -1]
        lines = (
            "".join(f"{edge}<row_{row}_col_{column}>{square}" for column in range(1, columns + 1))
            for row in range(1, rows + 1)
        )
        return "\n".join(lines) + "\n\n" + whole


class Gemma3Layout(ImageLayout):
    """Every image becomes one square."""

    placeholder, token = "<start_of_image>", "<image_soft_token>"

    @property
    def options(self) -> dict[str, object]:
        return {"do_pan_and_scan": False}

    def text(self, width: int, height: int) -> str:
        return f"\n\n<start_of_image>{self.token * (self.tile // self.side) ** 2}<end_of_image>\n\n"


class Gemma4Layout(ImageLayout):
    """Every image is scaled, up or down, to one of five budgets of tokens."""

    placeholder = token = "<|image|>"

    @property
    def budget(self) -> int:
        return max(
            size for size in (70, 140, 280, 560, 1120) if size <= max(70, (self.resolution / self.side) ** 2)
        )

    @property
    def options(self) -> dict[str, object]:
        return {"max_soft_tokens": self.budget}

    def text(self, width: int, height: int) -> str:
        scale = math.sqrt(self.budget * self.side**2 / (width * height))
        count = math.floor(scale * width / self.side) * math.floor(scale * height / self.side)
        count = count or min(self.budget, max(width, height) // min(width, height))
        return f"<|image>{self.token * count}<image|>"


class QwenLayout(ImageLayout):
    """An image keeps its own size and shape, between a least and a most number of pixels."""

    placeholder = token = "<|image_pad|>"

    @property
    def pixels(self) -> tuple[int, int]:
        return min(256, self.resolution) ** 2, self.resolution**2

    @property
    def options(self) -> dict[str, object]:
        least, most = self.pixels
        return {
            "size": {"shortest_edge": least, "longest_edge": most},
            "min_pixels": least,
            "max_pixels": most,
        }

    def grid(self, width: int, height: int) -> list[int]:
        """The tokens down and across."""
        (least, most), sides = self.pixels, (height, width)
        counts = [round(size / self.side) for size in sides]
        if math.prod(counts) * self.side**2 > most:
            return [max(1, math.floor(size / math.sqrt(width * height / most) / self.side)) for size in sides]
        if math.prod(counts) * self.side**2 < least:
            return [math.ceil(size * math.sqrt(least / (width * height)) / self.side) for size in sides]
        return counts

    def text(self, width: int, height: int) -> str:
        return self.token * math.prod(self.grid(width, height))


def image_layout(config: Mapping[str, object], resolution: int) -> ImageLayout:
    """How many tokens an image takes at this resolution, for the model of this config.json."""
    family, own = str(config["model_type"]), cast(Mapping[str, int], config)
    vision = cast(Mapping[str, int], config.get("vision_config") or {})
    patch, tile = (
        vision.get("patch_size", 14 if family == "qwen2_5_vl" else 16),
        vision.get("image_size", 224),
    )
    if family in ("idefics3", "smolvlm"):
        return SmolVlmLayout(resolution, patch * own.get("scale_factor", 2), tile)
    if family == "gemma3":
        return Gemma3Layout(resolution, tile // math.isqrt(own.get("mm_tokens_per_image", 256)), tile)
    if family == "gemma4":
        return Gemma4Layout(resolution, patch * vision.get("pooling_kernel_size", 3))
    if family in ("qwen2_5_vl", "qwen3_vl", "qwen3_5"):
        return QwenLayout(resolution, patch * vision.get("spatial_merge_size", 2))
    raise RuntimeError(
        f"This notebook trains SmolVLM, Gemma and Qwen on images, and this model is a {family}."
    )
