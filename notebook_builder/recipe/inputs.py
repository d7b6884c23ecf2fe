"""The models and data sets that the methods start from."""

PAIRS, MATHS = "trl-lib/ultrafeedback_binarized", "openai/gsm8k"
SMALL_MODEL, MEDIUM_MODEL = "Qwen/Qwen2.5-1.5B-Instruct", "Qwen/Qwen3-4B-Instruct-2507"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAIR_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EMBEDDER = "ibm-granite/granite-embedding-small-english-r2"
MULTILINGUAL_EMBEDDER = "ibm-granite/granite-embedding-97m-multilingual-r2"
