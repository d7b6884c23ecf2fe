"""Each document with its passages, and what was skipped and why."""

from markupsafe import Markup

from notebook_builder.data.records import DocumentFacts, Source, count_of

MAX_LISTED = 500
OPEN_UP_TO = 12
ADD = Markup('<button class="fix" data-action="addDocuments">Add documents</button>')
REMOVE = Markup(
    '<button class="link" data-action="removeDocument" data-name="{0}" aria-label="Take out {0}">Take out</button>'
)


def documents_panel(source: Source, can_change: bool) -> Markup:
    """With `can_change`, they are an upload of which files can be removed, and to which some can be added."""
    if not source.documents:
        return Markup()
    files = (
        sorted(source.documents, key=lambda file: not file.remark)
        if source.documents[MAX_LISTED:]
        else source.documents
    )
    skipped = sum(not file.passages for file in files)
    summary = (
        count_of(len(files) - skipped, "document") + " read" + (f", {skipped:,} skipped" if skipped else "")
    )
    summary += f"; {MAX_LISTED} are listed" if files[MAX_LISTED:] else ""
    return Markup('<details class="documents"{}><summary>{}</summary><table>{}</table></details>{}').format(
        Markup(" open") if len(files) <= OPEN_UP_TO else "",
        summary,
        Markup().join(_line(file, can_change) for file in files[:MAX_LISTED]),
        ADD if can_change else "",
    )


def _line(file: DocumentFacts, can_remove: bool) -> Markup:
    last = file.first + file.passages - 1
    passages = (
        "Skipped"
        if not file.passages
        else f"Passage {last:,}"
        if file.passages == 1
        else f"Passages {file.first:,} to {last:,}"
    )
    return Markup("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>").format(
        file.name[-200:], passages, file.remark, REMOVE.format(file.name) if can_remove else ""
    )
