"""How many activations there is room to keep. The estimate and the notebook both use this."""


def share_kept(tokens: float, plain: int, checkpointed: int) -> float:
    """Of the layers. `plain` tokens fit when all are kept, and `checkpointed` when all are recomputed."""
    if tokens <= plain:
        return 1
    return plain / tokens * (checkpointed - tokens) / (checkpointed - plain) if tokens < checkpointed else 0
