"""The machine that a notebook finds: its packages, secrets, disk and GPU, and its way to the Hub."""
