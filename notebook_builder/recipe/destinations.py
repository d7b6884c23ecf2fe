"""Where a run sends weights or data, in words. The notebook's summary and the page's consent show them."""

from pathlib import PurePath

from .recipe import Recipe

ONLINE_TRACKERS = {
    "wandb": "Weights & Biases, if its key is set",
    "comet_ml": "Comet, if its key is set",
    "mlflow": "your MLflow server, if one is set",
    "azure_ml": "Azure ML, in a job there",
}


def destinations(recipe: Recipe) -> list[str]:
    """A sentence for each."""
    output, found = recipe.output, []
    repository = output.hub_model_id or PurePath(output.output_dir).name
    if output.push_to_hub:
        kind = "private" if output.hub_private_repo else "PUBLIC"
        found.append(f"The trained adapter is uploaded to the {kind} Hub repository {repository}.")
    if output.storage == "hub":
        found.append(f"Checkpoints are uploaded to the private Hub repository {repository}-checkpoints.")
        if output.merge is True or output.ollama:
            found.append("An exported model that is too large to download goes to a private repository too.")
    if output.storage == "drive":
        found.append("Your Google Drive is mounted, and the output folder is kept on it.")
    with_answers = recipe.applies("generation.log_completions") and recipe.generation.log_completions
    logged = "Settings, curves, prompts and answers" if with_answers else "Settings and curves"
    for tracker in output.report_to:
        if tracker in ONLINE_TRACKERS:
            team = (
                f", for the team {output.wandb_entity}" if tracker == "wandb" and output.wandb_entity else ""
            )
            found.append(f"{logged} go to {ONLINE_TRACKERS[tracker]}{team}.")
    if recipe.applies("generation.vllm_server_base_url"):
        found.append(
            f"Prompts and weights go to the vLLM server at {recipe.generation.vllm_server_base_url}."
        )
    return found
