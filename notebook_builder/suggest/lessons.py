"""In words: what a model learns from some rows, and the layout that each goal wants."""

from lora_kit.kinds.dataset import HOLDS, Dataset

_ANSWERS = "a table with a column of prompts and one of answers, or JSON Lines of messages"
LAYOUTS = {
    "chat": _ANSWERS,
    "classifier": "a table with a column of texts and, if you have them, one of labels",
    "extraction": "a table with a column of texts and one of their fields as JSON",
    "tools": "JSON Lines of messages with tool calls, and the tools",
    "text": "documents, a text file, or a table with a column of texts",
    "questions": "documents: PDF, Word, Markdown, HTML or text",
    "search": "a table with a column of queries and one of passages, or documents",
    "images": "a zip with a folder of images for each label, or with a metadata.csv of file_name and answer",
    "speech": "a zip of clips with a metadata.csv of file_name and transcription",
    "preferences": "a table with the columns prompt, chosen and rejected",
    "maths": "a table with a column of problems and one of their final numbers",
}


def lesson_of(dataset: Dataset) -> str:
    """What follows "The model learns". Empty while the columns are not known."""
    if not (dataset.mapping and dataset.shape):
        return ""
    arguments = dataset.mapping[1]

    def named(*parts: str) -> str:
        given = (arguments[part] for part in parts if arguments.get(part))
        names = [str(name) for each in given for name in (each if isinstance(each, list) else [each])]
        return " and ".join(f"“{name[:40]}”" for name in names[:3]) + " and more" * (len(names) > 3)

    asked = named("prompt", "second", "instruction", "context", "template") or "the conversation"
    answer, chats = named("response", "flags"), named("column", "chat")
    if arguments.get("optional") and arguments.get("response") not in dataset.columns:
        return f"to give each {chats or asked} one of the labels that you name"
    if dataset.passage_tokens and dataset.options.kind == "search":
        return "to find the passage of your documents that answers a question"
    if dataset.passage_tokens:
        is_text = dataset.shape == "text"
        return "the style and terms of your documents" if is_text else "to answer from your documents"
    by_shape = {
        "messages": f"to write {answer} from {asked}" if answer else f"the assistant's turns in {chats}",
        "text": f"the style and terms of {chats}",
        "classes": f"to predict {answer} from {asked}"
        if answer
        else f"to give each {chats or asked} a label",
        "preference": f"to favour {named('chosen')} over {named('rejected')}",
        "labels": f"to answer as {answer} does where {named('label')} is good",
        "prompts": f"to answer {asked}, from rewards for its own tries",
        "queries": f"to find the {answer} for each {asked}",
        "image": f"to give each image its {answer or 'answer'}",
        "audio": f"to write each clip's {answer}",
    }
    return by_shape.get(dataset.shape, f"from {HOLDS[dataset.shape]}")
