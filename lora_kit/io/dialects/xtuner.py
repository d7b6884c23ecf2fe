"""XTuner and its like: a conversation as a list of exchanges, each with an input and an output."""

from ..dialect import Dialect, objects_in, without_keys
from ..types import Record

EXCHANGE_KEYS = (
    ("input", "output"),
    ("human", "assistant"),
    ("user", "assistant"),
    ("prompt", "response"),
    ("question", "answer"),
)


def exchange_as_turns(exchange: Record) -> list[Record]:
    for asked, answered in EXCHANGE_KEYS:
        if asked in exchange and answered in exchange:
            system: list[Record] = (
                [{"role": "system", "content": exchange["system"]}] if exchange.get("system") else []
            )
            answer = without_keys(exchange, asked, answered, "system") | {"content": exchange[answered]}
            return [*system, {"role": "user", "content": exchange[asked]}, answer | {"role": "assistant"}]
    return [exchange]


def read_xtuner(record: Record) -> list[Record]:
    for column in ("conversation", "conversations", "messages", "chat", "dialog", "dialogue", "turns"):
        exchanges = objects_in(record.get(column))
        if len(exchanges) == 1 and exchanges[0].get("input") == "" and not exchanges[0].get("system"):
            return [without_keys(record, column) | {"text": exchanges[0].get("output")}]  # For pre-training.
        if exchanges:
            record = record | {column: [turn for each in exchanges for turn in exchange_as_turns(each)]}
    return [record]


XTUNER = Dialect(read_xtuner)
