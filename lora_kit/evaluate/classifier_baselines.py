"""What the baselines score on a classifier's held-out rows."""

from collections.abc import Sequence
from unittest.mock import patch

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import PreTrainedModel

from ..io.types import Row
from ..tokens.classifying import texts_to_classify
from ..train.heads import last_layer
from .classifiers import LabelClassifier, Regressor
from .metric import Answer, Outcome
from .tfidf import TFIDF_CHARACTERS, TFIDF_ROWS, tfidf_features

PROBE_ROWS = 4000  # It learns from at most this many.


def measure_baselines(
    classifier: LabelClassifier | Regressor, model: PreTrainedModel, train_rows: list[Row], rows: list[Row]
) -> dict[str, Outcome]:
    """A fixed guess, TF-IDF, and a linear model on what the untouched `model` makes of each text."""
    if not rows:
        return {}

    def texts(some: Sequence[Row]) -> list[str]:
        return ["\n\n".join(texts_to_classify(row))[:TFIDF_CHARACTERS] for row in some]

    def features(some: Sequence[Row]) -> object:
        with patch.object(last_layer(model), "forward", lambda inputs: inputs.float()):
            return classifier.logits(model, some).numpy()

    for_words, for_features = classifier.linear_models()
    answers = {name: [guess] * len(rows) for name, guess in classifier.guess(train_rows).items()}
    for name, learner, read, most in (
        ("tfidf", make_pipeline(tfidf_features(), for_words), texts, TFIDF_ROWS),
        ("probe", make_pipeline(StandardScaler(), for_features), features, PROBE_ROWS),
    ):
        known = train_rows[:: len(train_rows) // most + 1]
        wanted = [classifier.targets.value_of(row) for row in known]
        if len(set(map(str, wanted))) > 1:
            predicted = learner.fit(read(known), wanted).predict(read(rows))
            answers[name] = [Answer(classifier.name(each)) for each in predicted]
    return {name: classifier.outcome(rows, each) for name, each in answers.items()}
