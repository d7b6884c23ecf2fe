"""What the writer of questions is told."""

from ..io.types import Message, Row

PAIR_TOKENS = 45  # The most that the writer may spend on a pair.
WRITING_TASK = (
    "Title: {title}\nText: {text}\n\nSentence: {sentence}\n\n"
    "Write {count} differently worded questions that this sentence answers, each with its short answer. "
    "Name in every question what it is about. Write in the language of the text."
)
WRITING_EXAMPLE = {
    "title": "Ferries > The Maren",
    "text": "The Maren sails to Holm. She carries up to 48 bicycles on the lower deck.",
    "sentence": "She carries up to 48 bicycles on the lower deck.",
}
EXAMPLE_PAIRS = (
    "Q: How many bicycles can the Maren carry?\nA: Up to 48 bicycles.",
    "Q: Where on the Maren do bicycles go?\nA: On the lower deck.",
    "Q: What is the limit for bikes aboard the ferry Maren?\nA: 48 bicycles.",
    "Q: Which deck of the ferry Maren holds the bicycles?\nA: The lower deck.",
)


def writing_prompt(passage: Row, sentence: str, count: int) -> list[Message]:
    shown = EXAMPLE_PAIRS[:count]
    title = passage["section"] or passage["document"]
    return [
        {"role": "user", "content": WRITING_TASK.format(**WRITING_EXAMPLE, count=len(shown))},
        {"role": "assistant", "content": "\n".join(shown)},
        {
            "role": "user",
            "content": WRITING_TASK.format(title=title, text=passage["text"], sentence=sentence, count=count),
        },
    ]
