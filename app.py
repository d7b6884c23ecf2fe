"""The Space's entry point: `python app.py` starts the page."""

import os

from notebook_builder.page_loader import import_page

if __name__ == "__main__":
    if os.environ.get("SPACES_ZERO_GPU"):
        import spaces  # The Space installs it.

        @spaces.GPU
        def never_called() -> None:
            """ZeroGPU stops a Space that declares no GPU function. The page needs no GPU."""

    import_page().serve(None, None)
