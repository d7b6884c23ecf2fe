"""The options that say which GPUs a run is planned for."""

from typing import Literal

from .option import Auto, Section, option, trainer_option


class HardwareOptions(Section):
    group = "hardware"

    gpu: Literal["T4", "2xT4", "L4", "A100-40GB", "A100-80GB", "H100", "cpu"] | float = option(
        "T4",
        "GPU",
        "What the run is planned for; free Colab has the T4. For another card, type its size in GiB. "
        "The notebook adapts to the GPU that it finds.",
        low=2,
        high=1024,
        units=("GiB", "GB", "G"),
    )
    num_gpus: int | Auto = option(
        "auto",
        "GPUs per machine",
        "Each gets a process. auto takes two for 2xT4, and otherwise one. For cpu, the number of processes.",
        expert=True,
        low=1,
        high=16,
    )
    num_nodes: int = option(
        1,
        "Machines",
        "With more than one, take the script or the bundle, and put the output folder on a disk that all share.",
        expert=True,
        low=1,
        high=256,
    )
    strategy: Literal["ddp", "fsdp"] = option(
        "ddp",
        "Strategy",
        "With several GPUs. ddp gives each a whole copy and is the faster; fsdp splits a model that does not fit one.",
        expert=True,
    )
    ddp_timeout: int = trainer_option(
        1800,
        "Timeout",
        "Seconds that a process waits for the others. Raise it for a very long download or evaluation.",
        low=10,
        high=1_000_000,
        quiet=True,
    )
    ddp_find_unused_parameters: bool | Auto = trainer_option(
        "auto",
        "Find unused parameters",
        "Needed when a batch may leave some trained weights out, and slower. auto turns it on "
        "for a mixture of experts.",
    )
    dispatch_batches: bool = option(
        False,
        "Dispatch batches",
        "One process reads the batches and hands them out. For a data set that only it should read.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )
    split_batches: bool = option(
        False,
        "Split batches",
        "The batch size then counts over all GPUs together, and must divide among them.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )
    even_batches: bool = option(
        True,
        "Even batches",
        "Repeats a few rows so that each GPU gets a last batch. Turn it off only when the rows divide evenly.",
        expert=True,
        passes_to="accelerator_config",
        quiet=True,
    )

    @property
    def gpus_per_node(self) -> int:
        if isinstance(self.num_gpus, int):
            return self.num_gpus
        return 2 if self.gpu == "2xT4" else 1

    @property
    def processes(self) -> int:
        """How many train together: one for each GPU of each machine."""
        return self.gpus_per_node * self.num_nodes
