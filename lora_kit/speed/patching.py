"""Changes to the libraries that last only as long as the model that needs them."""

import weakref
from contextlib import AbstractContextManager, ExitStack

from transformers import PreTrainedModel

PATCHES = [ExitStack()]  # Those of the latest model.


def undo_patches() -> None:
    PATCHES.pop().close()
    PATCHES.append(ExitStack())


def patch_while_alive(base: PreTrainedModel, patcher: AbstractContextManager[object]) -> None:
    PATCHES[0].enter_context(patcher)
    weakref.finalize(base, PATCHES[0].close)
