"""Fine-tuning Whisper, on clips with their transcripts."""

from collections.abc import Iterator

from lora_kit.evaluate.metric import LOSS
from lora_kit.tokens.transcripts import TRANSCRIPT_TOKENS, TranscriptEncoder
from lora_kit.train.schedule import steps_needed

from ..catalog.model_facts import ModelFacts
from ..catalog.model_problems import use_model
from ..catalog.whisper import ENGLISH_VOCABULARY, language_codes
from ..data.answers import AnswerFacts
from ..data.encoding import Encoded, Encoding, MediaEncoding, TaskEncoder
from ..data.languages import has_foreign_letters
from ..data.records import Shape
from ..data.report import DataFacts, Selection
from ..data.tokenizer import LightTokenizer
from ..plan.checks.fixes import set_to_default
from ..plan.memory.run_shape import TaskCost
from ..plan.memory.whisper import encoder_operations, whisper_peaks, whisper_sample_bytes
from ..plan.plan import Plan
from ..plan.workload import Workload
from ..recipe import Fix, Problem, Recipe
from ..recipe.media import SPEECH_MODEL
from ..task import Task
from ._answer_checks import check_rate, check_rate_trials
from ._media import UNSUPPORTED, check_media_options, refuse_changes
from ._text import supervised_step

LANGUAGE = "media.language"
UNSEEN_TOKENS = 128  # 30 seconds of quick speech.
CANTONESE_FROM = 51_866  # The vocabulary of large-v3, which added it.


def _claims(model: ModelFacts) -> bool:
    return model.model_type == "whisper"


def _named_language(recipe: Recipe) -> str | None:
    """A region, as in en-GB, makes no difference to Whisper."""
    name = recipe.media.language.lower()
    return language_codes().get(name) or language_codes().get(name.partition("-")[0])


def _transcripts(selection: Selection) -> list[str]:
    rows = selection.rows if selection.train.shape == "audio" else []
    return [row["messages"][-1]["content"] for row in rows]


def _settle(recipe: Recipe, model: ModelFacts, selection: Selection) -> MediaEncoding:
    if model.architecture.vocab_size == ENGLISH_VOCABULARY:
        return MediaEncoding(language=None)
    if recipe.media.language == "auto":
        return MediaEncoding(language="auto")
    return MediaEncoding(language=_named_language(recipe) or "en")


def _make_encoder(
    tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None
) -> TranscriptEncoder | None:
    if shape != "audio" or not encoding.media:
        return None
    language = encoding.media.language
    try:  # Only the notebook has the model that detects the language.
        return TranscriptEncoder(tokenizer, "en" if language == "auto" else language)
    except (KeyError, ValueError):  # _check_language names the cause.
        return None


def _check_rows(encoded: Encoded) -> Iterator[Problem]:
    lengths = encoded.lengths
    for reason, numbers in lengths.refused.items():
        message = (
            f"Left out of training, because {reason}: {lengths.name_rows(numbers, encoded.source.unit)}."
        )
        yield Problem("warning" if lengths.sequences else "error", "data.source", message)


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    """A clip is padded to 30 seconds, so each row is planned as one of the decoder's whole length."""
    final, measured = data.lengths_are_final, data.lengths
    return Workload(
        [TRANSCRIPT_TOKENS],
        data.selection.training_count or 1000,
        split=False,
        final=final or bool(data.selection.count),
        answers=AnswerFacts("transcripts", steps_needed("transcripts", [])),
        answer_length=measured.longest if measured and final else UNSEEN_TOKENS,
    )


def _check_language(plan: Plan) -> Iterator[Problem]:
    recipe, words = plan.recipe, plan.model.architecture.vocab_size
    named = _named_language(recipe)
    if recipe.media.language != "auto" and not named:
        message = f"Whisper does not know {recipe.media.language}. Name the nearest language that it knows."
        yield Problem("error", LANGUAGE, message, (set_to_default(LANGUAGE),))
    elif named == "yue" and words < CANTONESE_FROM:
        message = "Only large-v3 and its turbo know Cantonese apart from Chinese."
        yield Problem("error", LANGUAGE, message, (*use_model(SPEECH_MODEL), Fix("Use zh", {LANGUAGE: "zh"})))
    elif words == ENGLISH_VOCABULARY and named not in (None, "en"):
        yield Problem("error", "model.id", f"{plan.model.id} knows only English.", use_model(SPEECH_MODEL))
    elif words == ENGLISH_VOCABULARY and not named and has_foreign_letters(_transcripts(plan.data.selection)):
        message = f"{plan.model.id} knows only English, and many transcripts have letters that English lacks."
        yield Problem("warning", "model.id", message, use_model(SPEECH_MODEL))


def _check_options(plan: Plan) -> Iterator[Problem]:
    no_prompt = "Whisper is given the clip alone, with no prompt."
    causes = dict.fromkeys(("data.system_prompt", "data.prompt_column", "data.prompt_template"), no_prompt)
    causes["data.answer_kind"] = "Transcripts are graded by their error rate."
    causes["training.neftune_noise_alpha"] = "NEFTune is for models that read text."
    yield from refuse_changes(plan, causes)
    key, lengths = "training.max_length", plan.data.lengths
    if lengths and plan.value(key) < lengths.longest:
        message = (
            f"Transcripts reach {lengths.longest:,} tokens, and are never cut while their clips stay whole."
        )
        yield Problem("error", key, message, (set_to_default(key),))


TASK = Task(
    name="speech",
    method="sft",
    claims=_claims,
    model_kind="a speech model",
    example_model=SPEECH_MODEL,
    loader="AutoModelForSpeechSeq2Seq",
    adapter_type=None,  # PEFT's types all pass input_ids, which Whisper does not take.
    trainer="Trainer",
    config="TrainingArguments",
    template="tasks/speech.jinja",
    metrics=(LOSS,),
    extras=("speech",),
    own_options=(LANGUAGE,),
    shapes=("audio",),
    encoder=TaskEncoder(_make_encoder, _check_rows, _settle),
    chats=False,
    cost=TaskCost(whisper_peaks, whisper_sample_bytes, media_operations=encoder_operations),
    workload=_workload,
    step=supervised_step,
    checks=(check_media_options, _check_options, _check_language),
    last_checks=(check_rate, check_rate_trials),
    unsupported=UNSUPPORTED,
    absent_modules={
        "proj_out": "Whisper's proj_out shares its weights with embed_tokens. Leave it as it is."
    },
    preview_note=(
        "The encoder hears the clip. The decoder reads the grey tokens, and learns the green and the red. "
        "With the language on auto, the one that Whisper detects takes the place of <|en|>."
    ),
)
