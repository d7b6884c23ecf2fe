"""A kernel for long runs, to which any GPU is a T4."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.kernel import Kernel

from .gpu.notebook_process import child_environment


@contextmanager
def t4_kernel(folder: Path) -> Iterator[Kernel]:
    """Users' notebooks compute in float16, and so must those that measure the defaults."""
    with Kernel(folder, child_environment(), cell_seconds=None) as kernel:
        kernel.execute("from benchmarks.gpu.notebook_process import limit_card_on_import as t4; t4(True)")
        yield kernel
