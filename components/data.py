"""The data: where it comes from, and how to read it."""

from notebook_builder.recipe.file_options import FILE_OPTIONS

from .form import Form, slot

UPLOAD = """<button class="upload" data-action="upload" data-key="{key}">
<strong>Upload {what}</strong>{more}</button>"""
STATUS = """<p role="status"></p><progress hidden></progress>
<button class="remove" data-action="remove" data-key="{key}" hidden>Remove</button>"""


def add_file_option(form: Form, key: str) -> None:
    """The box for a name or a Hub id, and under it one to upload or drop a file."""
    form.add(key)
    button = UPLOAD.format(key=key, what=FILE_OPTIONS[key].noun, more=" or drop it here")
    slot(f"upload-{key.replace('.', '-')}", f'<div class="file">{button}{STATUS.format(key=key)}</div>')


def choose_data(form: Form) -> None:
    add_file_option(form, "data.source")
    form.add_pair("data.prompt_column", "data.response_column")
    form.add_pair("data.config", "data.split")


def choose_other_files(form: Form) -> None:
    for key in FILE_OPTIONS:
        if key not in form.widgets:
            add_file_option(form, key)


def lay_out(form: Form) -> None:
    with form.fold("data", "Data details"):
        form.add("data.system_prompt", "data.prompt_template", "data.max_rows")
        form.add_rest("data")
