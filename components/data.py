"""The data: where it comes from, and how to read it."""

from .form import Form, slot

UPLOAD = """<button class="upload" data-action="upload" data-key="{key}">
<strong>Upload {what}</strong>{more}</button>"""


def choose_data(form: Form) -> None:
    form.add("data.source")
    slot("upload", UPLOAD.format(key="data.source", what="a file", more=" or drop it on the page"))
    slot("upload-status", '<p role="status"></p><progress hidden></progress>')
    form.add_pair("data.prompt_column", "data.response_column")
    form.add_pair("data.config", "data.split")


def lay_out(form: Form) -> None:
    with form.fold("data", "Data details"):
        form.add("data.system_prompt", "data.prompt_template", "data.max_rows", "data.eval_source")
        slot("upload-evaluation", UPLOAD.format(key="data.eval_source", what="evaluation data", more=""))
        form.add_rest("data")
