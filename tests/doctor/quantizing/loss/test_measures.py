"""Which measure an output gets, and that each sees the losses which a plainer one would hide."""

import numpy as np
import pytest

from doctor.quantizing.labels import Labels
from doctor.quantizing.loss.accuracy import accuracy_of
from doctor.quantizing.loss.measures import measures_for
from doctor.reports.quantization import Loss, OutputLoss


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def runs(**outputs):
    return [dict(zip(outputs, each, strict=True)) for each in zip(*outputs.values(), strict=True)]


def losses(expected, actual):
    return {
        x.measure: x
        for x in (m.loss(expected, actual) for m in measures_for(expected, None, False))
    }


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


LOGITS = noise(200, 1, 50) + 6 * np.eye(50, dtype=np.float32)[np.arange(200) % 50, None]


@pytest.mark.parametrize(
    ("y", "measures"),
    [
        (LOGITS, ["classes"]),
        (softmax(noise(200, 1, 3)), ["classes"]),
        (np.log(softmax(noise(200, 1, 3))), ["classes"]),
        (noise(200, 1, 3), ["classes", "signal"]),
        (noise(200, 1, 256), ["classes", "signal"]),
        (1 / (1 + np.exp(-LOGITS)), ["classes", "signal"]),
        (noise(200, 1, 1), ["signal"]),
        (noise(20, 1, 3, 4, 4), ["signal"]),
        (noise(20, 1, 9, 6), ["signal"]),
        (np.arange(200).reshape(200, 1), ["values"]),
    ],
)
def test_only_what_is_surely_a_classifier_is_judged_by_its_classes_alone(y, measures):
    assert list(losses(runs(y=y), runs(y=y))) == measures


@pytest.mark.parametrize("temperature", [1, 1e-3])
def test_a_swap_of_near_ties_is_small_and_a_shuffle_is_large(temperature):
    scores = 3 * noise(300, 1, 10)
    expected = runs(y=softmax(temperature * scores))
    slight, shuffled = (
        losses(expected, runs(y=softmax(temperature * y)))["classes"]
        for y in (scores + 0.06 * noise(300, 1, 10, seed=1), scores[::-1])
    )
    assert slight.agreement < 1 and slight.passed
    assert shuffled.loss > 50


def test_noise_counts_even_if_no_answer_of_a_few_has_changed():
    scores = np.float32([[[1, 0]], [[0, 1]]] * 5)
    loss = losses(runs(y=softmax(scores)), runs(y=softmax(2 * scores)))["classes"]
    assert loss.agreement == 1 and not loss.passed


def test_a_small_channel_that_is_lost_shows_beside_large_ones():
    y = noise(20, 1, 3, 50) * np.float32([[600], [600], [0.01]])
    assert not losses(runs(y=y), runs(y=y * [[1], [1], [0]]))["signal"].passed
    assert losses(runs(y=y), runs(y=y * 1.01))["signal"].snr_db == pytest.approx(40, abs=0.1)


def test_a_nan_is_all_noise():
    y = noise(20, 1, 1)
    assert losses(runs(y=y), runs(y=y * np.nan))["signal"].loss == 100


def detections(form, scores, shift=0):
    random = np.random.default_rng(0)
    centres, sizes = (
        random.uniform(50, 500, (12, 1, 40, 2)) + shift,
        random.uniform(20, 40, (12, 1, 40, 2)),
    )
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
    if form == "boxes and scores":
        return runs(scores=np.concatenate([1 - scores, scores], -1), boxes=corners)
    if form == "columns first":
        return runs(y=np.concatenate([centres, sizes, scores, scores / 9], -1).swapaxes(2, 3))
    if form == "objectness":
        return runs(
            y=np.concatenate([centres, sizes, scores, 0.9 + 0 * scores, 0.1 + 0 * scores], -1)
        )
    table = np.concatenate([corners, scores, np.ones_like(scores)], -1)
    return runs(y=[each[0, each[0, :, 4] > 0.25] for each in table])


@pytest.mark.parametrize("form", ["boxes and scores", "columns first", "objectness", "suppressed"])
def test_a_detector_is_judged_by_its_boxes(form):
    scores = np.random.default_rng(1).random((12, 1, 40, 1)) ** 6
    expected = detections(form, scores)
    assert list(same := losses(expected, detections(form, scores * 0.97, shift=1))) == ["boxes"]
    assert same["boxes"].agreement == 1
    assert losses(expected, detections(form, scores * 0))["boxes"].agreement == 0
    assert losses(expected, detections(form, scores, shift=30))["boxes"].agreement < 0.1


def test_labels_fail_a_model_only_beyond_their_uncertainty():
    labels, within = (
        Labels(np.arange(100) % 2, ["cat", "dog"]),
        (OutputLoss(("y",), "classes", 0.5, 1),),
    )

    def with_mistakes(count):
        answers = np.where(np.arange(100) < 2 * count, 0, labels.classes)
        return Loss(100, True, within, accuracy_of(labels, labels.classes, answers))

    assert with_mistakes(2).passed and not with_mistakes(10).passed
    accuracy = with_mistakes(10).accuracy
    assert (accuracy.before, accuracy.after) == (100, 90)
    assert (accuracy.least_loss, accuracy.most_loss) == pytest.approx((3.7, 15.9), abs=0.1)
    assert [(c.name, c.right_before, c.right_after) for c in accuracy.classes] == [("dog", 50, 40)]
