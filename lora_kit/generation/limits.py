"""How many rows are answered at once. The estimate of time and the notebook both use these."""

MAX_ROWS = 512
SHARE_OF_FREE_MEMORY = 0.8  # The rest is for reading prompts, and for unpacking 4-bit weights.
CPU_BYTES = 2 * 2**30  # A CPU gains little from more rows, and cannot recover from too many.
SCORE_BYTES = 16  # For each token of the vocabulary: a row's logits, and three copies in float32.
ONE_PASS_TOKENS, ONE_PASS_ROWS = 8192, 64  # For models that read all of a batch's prompts at once.
