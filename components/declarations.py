"""What the page's script is told of the options and the limits."""

from notebook_builder.catalog.gpus import catalog_gpus
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.migrate import RELEASE

from .server.search import datasets_by_method
from .server.uploads import KEEP_SECONDS, MAX_UPLOAD_BYTES, THROUGH_DRIVE
from .showing import form_views
from .values import DEFAULTS, is_typed
from .wording import help_line


def declarations() -> dict[str, object]:
    gpus = [(gpu.name, "" if gpu.is_cpu else f"{gpu.capacity_gib:.0f} GiB") for gpu in catalog_gpus()]
    listed = [option for option in OPTIONS.values() if option.closed and is_typed(option)]
    words = {option.key: [(word, "") for word in option.words] for option in listed}
    return {
        "release": RELEASE,
        "defaults": DEFAULTS,
        "views": form_views(DEFAULTS),  # Until the server's first answer.
        "help": {
            key: {"beginner": help_line(option), "expert": option.help} for key, option in OPTIONS.items()
        },
        "files": list(FILE_OPTIONS),
        "suggestions": {**words, "hardware.gpu": gpus},
        "datasets": datasets_by_method(),
        "maxUploadBytes": MAX_UPLOAD_BYTES,
        "throughDrive": THROUGH_DRIVE,
        "keepMinutes": KEEP_SECONDS // 60,
    }
