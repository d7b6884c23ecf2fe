"""The probe, wrong labels, thresholds and calibration, on made-up features."""

import pytest
import torch
from torch.nn.functional import linear

from lora_kit.evaluate.classifiers import CLASSIFIERS
from lora_kit.io.targets import find_targets
from lora_kit.train.head_tuning import HeadTuning, choose_validation
from lora_kit.train.heads import Float32Linear
from lora_kit.train.label_noise import find_wrong_labels
from lora_kit.train.linear_probe import LinearProbe

pytestmark = pytest.mark.model


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def clusters(counts, spread=1.0):
    """Features far from the origin, as a model's are."""
    wanted = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return torch.randn(len(counts), 32)[wanted] + spread * torch.randn(len(wanted), 32) + 5, wanted


def rows_of(labels):
    return [
        {"messages": [{"role": "user", "content": str(at)}, {"role": "assistant", "content": str(label)}]}
        for at, label in enumerate(labels)
    ]


def classifier_for(labels):
    targets = find_targets(rows_of(labels))
    return CLASSIFIERS[targets.problem_type](None, targets)


def accused(features, wanted, other=None):
    _, logits = LinearProbe(features, wanted, int(wanted.max()) + 1, True, False).cross_validate()
    return find_wrong_labels(logits, wanted, other)


def with_noise(wanted, labels):
    changed = (torch.rand(len(wanted)) < 0.15) & (wanted < labels)
    return wanted.where(~changed, (wanted + torch.randint(1, labels, wanted.shape)) % labels), changed


def test_wrong_labels_are_found():
    features, wanted = clusters([40] * 8)
    noisy, changed = with_noise(wanted, 8)
    found = accused(features, noisy)
    assert (found & changed).sum() > 0.85 * changed.sum() and (found & ~changed).sum() <= 2


@pytest.mark.parametrize("labels", [2, 8])
@pytest.mark.parametrize("spread", [1, 3, 100])
def test_clean_labels_are_left_alone_however_weak_the_features(labels, spread):
    assert not accused(*clusters([320 // labels] * labels, spread)).any()


def test_rare_labels_and_other_are_never_accused():
    features, wanted = clusters([40] * 8 + [1, 3, 30])
    features[wanted >= 8] = features[torch.randint(320, (34,))] + torch.randn(34, 32) / 2
    found = accused(features, with_noise(wanted, 8)[0], other=10)
    assert found.any() and not found[wanted >= 8].any()


@pytest.mark.parametrize("several", [False, True])
def test_the_probe_fits_a_head_without_a_bias(several):
    features, wanted = clusters([60, 30, 10])
    given = torch.eye(4)[wanted] if several else wanted  # No row has the fourth label.
    layer = LinearProbe(features, given, 4, False, False).fit(torch.arange(100) % 2 == 0)
    logits = linear(features, layer.weight)
    assert not layer.bias.any() and (logits.argmax(1) == wanted).all()
    assert not several or ((logits > 0) == given).float().mean() > 0.98


def test_validation_spares_rare_labels_copies_and_tiny_data():
    wanted = torch.tensor([0] * 100 + [1] * 50 + [2] * 4 + [3] * 40)
    texts = [(str(min(at, 154)),) for at in range(len(wanted))]
    assert wanted[choose_validation(texts, wanted)].bincount().tolist() == [10, 5]
    assert not choose_validation(texts[:60], wanted[:60]).any()


@pytest.mark.parametrize(
    ("labels", "other"),
    [("a b Out-of-scope", 0), ("a b oos", 2), ("a b other_fees", None), ("a other", None)],
)
def test_other_is_known_by_its_name(labels, other):
    assert classifier_for(labels.split() * 5).targets.other == other


def test_other_costs_one_in_200_right_answers_unless_it_is_common():
    wanted = torch.arange(1000) % 2
    logits = 8 * torch.eye(3)[wanted] + torch.randn(1000, 3)
    offsets, _ = classifier_for(["a", "b"] * 50 + ["other"] * 3).calibrate(logits, wanted)
    assert ((logits + offsets).argmax(1) == 2).sum() in (4, 5)
    assert (torch.tensor([2.0, 2, 0]) + offsets).argmax() == 2
    assert not classifier_for(["a", "b", "other"] * 50).calibrate(logits, wanted)[0].any()


def test_several_labels_get_a_threshold_and_no_blank():
    classifier, wanted = classifier_for(["a; b", "b", "c", "a"] * 5), (torch.rand(200, 3) < 0.5).float()
    offsets, _ = classifier.calibrate(wanted * 2 - 2.6, wanted)
    assert torch.equal(wanted * 2 - 2.6 + offsets > 0, wanted.bool())
    unsure = torch.tensor([-3.0, -1, -2])
    assert classifier.read(unsure).text == ""
    classifier.at_least_one = True
    assert classifier.read(unsure).text == "b" and classifier.read(unsure).confidence < 0.27


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("embeds", [True, False])
def test_a_head_that_training_spoiled_answers_as_the_probe(has_bias, embeds):
    features, wanted = clusters([100, 100, 20], spread=1.5)
    labels = [["a", "b", "other"][at] for at in wanted]
    classifier, head = classifier_for(labels), Float32Linear(32, 3, has_bias)
    classifier.features = lambda _, rows: features[[int(row["messages"][0]["content"]) for row in rows]]
    classifier.logits = lambda model, rows: model(classifier.features(model, rows)).detach()
    tuning = HeadTuning(classifier, head, rows_of(labels), embeds)
    tuning.start(head)
    assert bool(tuning.starts) == embeds
    head.weight.data.normal_(std=10)
    tuning.choose(head)
    tuning.apply(head)
    offsets, temperature = tuning.probe_calibration
    expected = (linear(features, *tuning.probe) + offsets) / temperature
    assert torch.allclose(classifier.shifted(head(features)), expected, atol=1e-3)
    assert (classifier.offsets is None) == has_bias
