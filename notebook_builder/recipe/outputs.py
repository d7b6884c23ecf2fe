"""The options that say what a run leaves behind, and where."""

from typing import Literal

from .option import Auto, Names, Section, option, trainer_option

WHILE_WANDB = ("output.report_to", ("wandb",))
ONE_LINE = (r"[^\x00-\x1f]{0,200}", "a name on one line")
Tracker = Literal["tensorboard", "wandb", "trackio", "mlflow", "comet_ml", "azure_ml"]
HUB_NAME = r"[A-Za-z0-9_](?:(?!--|\.\.)[A-Za-z0-9_.-]){0,82}(?<![.-])"


class OutputOptions(Section):
    group = "output"

    output_dir: str = option(
        "my-finetune",
        "Output folder",
        "Gets the adapter, the checkpoints and the report. Give each project its own.",
        pattern=(r"(?![./\\~]+$)[^\x00-\x1f]{1,200}", "a folder of its own, such as my-finetune"),
    )
    storage: Literal["auto", "runtime", "drive", "hub"] = option(
        "runtime",
        "Keep checkpoints on",
        "Colab wipes the runtime's disk when it disconnects. Auto keeps a run of over half an hour on Google "
        "Drive, if you allow it. A private Hub repository needs an HF_TOKEN secret.",
        needs_consent=True,
    )
    zip_adapter: bool = option(
        True, "Zip the adapter", "Also save adapter.zip, which holds none of your rows.", expert=True
    )
    merge: bool | Auto = option(
        "auto",
        "Merged model",
        "Also save a full 16-bit model, for servers and tools that cannot load an adapter. auto does so for a "
        "small encoder.",
    )
    ollama: bool = option(
        False, "Ollama folder", "Also save what Ollama imports, to run the model on your own computer."
    )
    push_to_hub: bool = option(
        False,
        "Push to the Hub",
        "Upload the adapter and its model card, never your rows. Needs a write token as the secret HF_TOKEN.",
        needs_consent=True,
    )
    hub_model_id: str = option(
        "",
        "Repository name",
        "Such as my-model, or my-team/my-model. Left empty, it is the output folder's name, with a number "
        "if another project has that.",
        pattern=(
            f"|(?:{HUB_NAME}/)?{HUB_NAME}",
            "a name of letters, digits, - _ and . such as my-team/my-model",
        ),
        needs_consent=True,
        applies=("output.push_to_hub", (True,)),
    )
    hub_private_repo: bool = option(
        True,
        "Private repository",
        "Turn it off to publish. A model can repeat what it was trained on.",
        needs_consent=True,
        applies=("output.push_to_hub", (True,)),
    )
    model_card: bool = option(
        True,
        "Model card",
        "Write a README.md with the base model, the settings, the results and how to use the adapter.",
        expert=True,
    )
    report_to: tuple[Tracker, ...] = option(
        (),
        "Tracking",
        "Also send the loss curves to these. Without its key as a secret, one logs to the output folder.",
        expert=True,
        needs_consent=True,
    )
    run_name: str = trainer_option(
        "",
        "Run name",
        "What trackers call this run. Name it to tell several apart.",
        pattern=ONE_LINE,
        quiet=True,
    )
    project: str = option(
        "",
        "Project",
        "The project or experiment that trackers file the run under.",
        expert=True,
        pattern=ONE_LINE,
        applies=("output.report_to", ("wandb", "trackio", "mlflow", "comet_ml")),
    )
    wandb_entity: str = option(
        "",
        "W&B team",
        "Log to this team, not to your own account.",
        expert=True,
        pattern=ONE_LINE,
        needs_consent=True,
        applies=WHILE_WANDB,
    )
    wandb_group: str = option(
        "",
        "W&B group",
        "Give runs that belong together the same one.",
        expert=True,
        pattern=ONE_LINE,
        applies=WHILE_WANDB,
    )
    wandb_tags: Names = option(
        (),
        "W&B tags",
        "Words to filter runs by.",
        expert=True,
        pattern=(r"[\w.-]{1,64}", "a list of words"),
        applies=WHILE_WANDB,
    )
    logging_dir: str = option(
        "",
        "TensorBoard folder",
        "Name one to compare several runs in it. Left empty, it is inside the output folder.",
        expert=True,
        pattern=ONE_LINE,
        applies=("output.report_to", ("tensorboard",)),
    )
