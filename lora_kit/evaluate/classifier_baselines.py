"""What the baselines score on a classifier's held-out rows."""

from collections.abc import Sequence

from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.functional import cosine_similarity, linear
from transformers import PreTrainedModel

from ..io.types import Row
from ..tokens.classifying import texts_to_classify
from ..train.head_tuning import HeadTuning
from .classifiers import LabelClassifier, Regressor
from .metric import Answer, Outcome
from .text_probe import load_text_encoder
from .tfidf import TFIDF_CHARACTERS, TFIDF_ROWS, tfidf_features

RIDGE_ROWS = 4000  # The probe for a number learns from at most this many.
RIDGE_PENALTIES = (1, 10, 100, 1000, 10_000)


def one_side(row: Row, at: int) -> Row:
    """A pair's row, with only that one of its texts."""
    return {"messages": [{"role": "user", "content": texts_to_classify(row)[at]}, row["messages"][-1]]}


def measure_baselines(
    classifier: LabelClassifier | Regressor,
    model: PreTrainedModel,
    train_rows: list[Row],
    rows: list[Row],
    tuning: HeadTuning | None,
    embeds: bool,
) -> dict[str, Outcome]:
    """A fixed guess, TF-IDF, and a linear model on what the untouched `model` makes of each row.

    Pairs also get a linear model of their embeddings' cosine: from `model` if it `embeds`, else from a small encoder.
    """
    if not rows:
        return {}
    has_pairs = classifier.reads_text and len(texts_to_classify(rows[0])) == 2
    other_encoder = load_text_encoder(model) if has_pairs and not embeds else None

    def texts(some: Sequence[Row]) -> object:
        return ["\n\n".join(texts_to_classify(row))[:TFIDF_CHARACTERS] for row in some]

    def features(some: Sequence[Row]) -> object:
        return classifier.features(model, some).numpy()

    def embed(some: Sequence[Row], at: int) -> Tensor:
        if other_encoder:
            return other_encoder([texts_to_classify(row)[at] for row in some])
        return classifier.features(model, [one_side(row, at) for row in some])

    def cosines(some: Sequence[Row]) -> object:
        return cosine_similarity(embed(some, 0), embed(some, -1))[:, None].numpy()

    answers = {name: [guess] * len(rows) for name, guess in classifier.guess(train_rows).items()}
    learners = []
    if classifier.reads_text:
        learners += [("tfidf", make_pipeline(tfidf_features(), classifier.linear_model()), texts, TFIDF_ROWS)]
    if has_pairs and (embeds or other_encoder):
        learners += [
            ("cosine", make_pipeline(StandardScaler(), classifier.linear_model()), cosines, RIDGE_ROWS)
        ]
    if not tuning:
        learners += [
            ("probe", make_pipeline(StandardScaler(), RidgeCV(RIDGE_PENALTIES)), features, RIDGE_ROWS)
        ]
    for name, learner, read, most in learners:
        known = train_rows[:: len(train_rows) // most + 1]
        wanted = [classifier.targets.value_of(row) for row in known]
        if len(set(map(str, wanted))) > 1:
            predicted = learner.fit(read(known), wanted).predict(read(rows))
            answers[name] = [Answer(classifier.name(each)) for each in predicted]
    if tuning:
        offsets, temperature = tuning.probe_calibration
        logits = linear(classifier.features(model, rows), *tuning.probe) + offsets
        tuning.held_out_logits = logits / temperature
        answers["probe"] = list(map(classifier.read, tuning.held_out_logits))
    return {name: classifier.outcome(rows, each) for name, each in answers.items()}
