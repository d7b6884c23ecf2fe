"""Fine-tuning Whisper, on audio clips with their transcripts."""

from collections.abc import Iterator

from lora_kit.tokens.transcripts import TRANSCRIPT_TOKENS, TranscriptEncoder
from lora_kit.train.schedule import steps_needed

from ..catalog.model_facts import ModelFacts
from ..catalog.whisper import ENGLISH_VOCABULARY, language_codes
from ..data.answers import AnswerFacts
from ..data.encoding import Encoding, MediaEncoding, TaskEncoder
from ..data.languages import has_foreign_letters
from ..data.records import DataNeeds, Shape
from ..data.report import DataFacts, Selection
from ..data.tokenizer import LightTokenizer
from ..plan.draft import Draft
from ..plan.memory.run_shape import TaskCost
from ..plan.memory.whisper import encoder_operations, whisper_peaks, whisper_sample_bytes
from ..plan.task import Task
from ..plan.workload import Workload
from ..problems import error, reset, use_model, warning
from ..recipe import Fix, Problem, Recipe
from ..recipe.media import SPEECH_MODEL
from ._answer_checks import LEARNING_RATE_CHECKS
from ._length_checks import check_left_out
from ._refusals import MEDIA_REFUSALS, continues_adapters, lacks_modules, refuse
from ._shape_checks import check_shape
from ._workloads import with_answers, with_review

LANGUAGE = "media.language"
UNSEEN_TOKENS = 128  # 30 seconds of quick speech.
CANTONESE_FROM = 51_866  # The vocabulary of large-v3, which added it.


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


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    """A clip is padded to 30 seconds, so each row is planned as one of the decoder's whole length."""
    final, measured = data.lengths_are_final, data.lengths
    workload = Workload(
        [TRANSCRIPT_TOKENS],
        data.selection.training_count or 1000,
        split=False,
        final=final or bool(data.selection.count),
        answer_length=measured.longest if measured and final else UNSEEN_TOKENS,
        extras=("speech",),
        chats=False,
    )
    workload = with_answers(workload, AnswerFacts("transcripts", steps_needed("transcripts", [])))
    return workload if data.selection.train.kind == "hub" else with_review(workload)


def _check_language(plan: Draft) -> Iterator[Problem]:
    recipe, words = plan.recipe, plan.model.architecture.vocab_size
    named = _named_language(recipe)
    if recipe.media.language != "auto" and not named:
        message = f"Whisper does not know {recipe.media.language}. Name the nearest language that it knows."
        yield error("unknown_language", LANGUAGE, message, reset(LANGUAGE))
    elif named == "yue" and words < CANTONESE_FROM:
        message = "Only large-v3 and its turbo know Cantonese apart from Chinese."
        fix = Fix("Use zh", {LANGUAGE: "zh"})
        yield error("model_lacks_language", LANGUAGE, message, *use_model(SPEECH_MODEL), fix)
    elif words == ENGLISH_VOCABULARY and named not in (None, "en"):
        message = f"{plan.model.id} knows only English."
        yield error("model_lacks_language", "model.id", message, *use_model(SPEECH_MODEL))
    elif words == ENGLISH_VOCABULARY and not named and has_foreign_letters(_transcripts(plan.data.selection)):
        message = f"{plan.model.id} knows only English, and many transcripts have letters that English lacks."
        yield warning("model_lacks_language", "model.id", message, *use_model(SPEECH_MODEL))


def _check_length(plan: Draft) -> Iterator[Problem]:
    key, lengths = "training.max_length", plan.data.lengths
    if lengths and plan.value(key) < lengths.longest:
        message = (
            f"Transcripts reach {lengths.longest:,} tokens, and are never cut while their audio stays whole."
        )
        yield error("transcripts_cut", key, message, reset(key))


TASK = Task(
    name="speech",
    method="sft",
    config="TrainingArguments",
    needs=DataNeeds(("audio",)),
    encoder=TaskEncoder(_make_encoder, check_left_out, _settle),
    fixed={"model.enable_thinking": False},
    workload=_workload,
    cost=TaskCost(whisper_peaks, whisper_sample_bytes, media_operations=encoder_operations),
    checks=(
        check_shape,
        *MEDIA_REFUSALS,
        *(
            refuse(f"data.{name}", "Whisper is given the audio alone, with no prompt.")
            for name in ("system_prompt", "prompt_column", "prompt_template")
        ),
        refuse("data.answer_kind", "Transcripts are graded by their error rate."),
        refuse("training.neftune_noise_alpha", "NEFTune is for models that read text."),
        lacks_modules("Whisper's {} shares its weights with embed_tokens. Leave it as it is.", "proj_out"),
        continues_adapters(None),
        _check_length,
        _check_language,
        *LEARNING_RATE_CHECKS,
    ),
    preview_note=(
        "The encoder reads the audio. The decoder reads the grey tokens, and learns the green and the red. "
        "With the language on auto, the one that Whisper detects takes the place of <|en|>."
    ),
)
