"""Using a trained model: loading it from its files, and asking it one input at a time or a file of them."""

from ..runtime.runtime import keep_bitsandbytes_off_the_hub

keep_bitsandbytes_off_the_hub()  # Before the modules here import it.
