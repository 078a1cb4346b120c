"""Calibrates a prepared model, searches for its scheme, and says what was done to each layer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from doctor.errors import DoctorError
from doctor.progress import log
from doctor.quantizing.calibration import Calibration, calibrate, observed_tensors
from doctor.quantizing.loss.measures import Measure
from doctor.quantizing.loss.signals import Signal
from doctor.quantizing.network import Network, float_shapes
from doctor.quantizing.running import Named, Runner
from doctor.quantizing.search import UNSEEN_SHARE, SchemeSearch, Trials
from doctor.quantizing.treatments import Place, Treatments
from doctor.quantizing.writing import Scheme, written
from doctor.reports.quantization import LayerError, OutputLoss
from doctor.verification.reference.dataflow import with_more_outputs
from doctor.verification.reference.runtime import Session


@dataclass(frozen=True)
class QuantizedModel:
    model: onnx.ModelProto
    layers: tuple[LayerError, ...]
    losses: tuple[OutputLoss, ...]
    """On the samples that the search saw."""
    was_cut_short: bool
    was_held_by_a_budget: bool


@dataclass(frozen=True)
class Quantizer:
    """Its methods raise RuntimeRefused."""

    network: Network
    runner: Runner
    samples: Sequence[Named]
    rounds_activations: bool
    has_real_samples: bool

    def plain(self) -> onnx.ModelProto:
        """It costs what the searched one does, unless layers stay float."""
        return written(self.network, self._treatments().plain())

    def searched(
        self,
        measures: Sequence[Measure],
        fits: Callable[[onnx.ModelProto], bool],
        has_time: Callable[[], bool],
    ) -> QuantizedModel:
        network, treatments = self.network, self._treatments()
        tensors = list(dict.fromkeys([*network.outputs, *network.heads]))
        expected = list(self.runner.run(network.model, self.samples, tensors))
        trials = Trials(network, self.runner, self.samples, measures, expected)
        search = SchemeSearch(trials, treatments, fits, has_time)
        scheme = search.best_scheme()
        was_cut_short = search.was_cut_short
        before = search.harms_of_layers(treatments.plain(), "comparing with plain rounding")

        def error_of(place: Place) -> LayerError:
            done = filter(None, (treatments.applied(scheme, name) for name in place.names))
            after = _harm_left(search, scheme, place)
            return LayerError(
                place.node, place.weights, _percent(before.get(place)), _percent(after), (*done,)
            )

        return QuantizedModel(
            written(network, scheme),
            tuple(map(error_of, treatments.places)),
            () if self.has_real_samples else tuple(trials.losses(scheme)),
            was_cut_short,
            search.was_held_by_a_budget,
        )

    def heads_as_signals(self, limit: float | None) -> list[Measure]:
        """On generated samples, classes and boxes mean nothing, and no others are to follow."""
        return [Signal(name, limit or Signal.limit, aim=0.9) for name in self.network.heads]

    def _treatments(self) -> Treatments:
        network, samples = self.network, self.samples[len(self.samples) // UNSEEN_SHARE :]
        log.info("calibrating", samples=len(samples))
        runs = self.runner.run(network.model, samples, observed_tensors(network))
        seen = calibrate(network, runs, len(samples))
        tensors = seen.tensors if self.rounds_activations else {}
        return Treatments(
            network, Calibration(tensors, seen.patches if self.has_real_samples else {})
        )


def network_of(model: onnx.ModelProto, sample: Named) -> Network:
    """Raises RuntimeRefused."""
    names = [name for node in model.graph.node for name in node.output if name]
    session = Session(with_more_outputs(model, names))
    feeds = session.as_taken(sample)
    tensors = dict(zip(session.output_names, session.run_as_given(feeds), strict=True))
    network = Network(
        model, float_shapes([*feeds.items(), *((name, tensors[name]) for name in names)])
    )
    if not network.layers:
        raise DoctorError(
            "--quantize found no float32 weights of a convolution, a matrix product, an embedding "
            "or a recurrent layer in this model"
        )
    return network


def _harm_left(search: SchemeSearch, scheme: Scheme, place: Place) -> float | None:
    if place.names[0] not in search.harms:
        return None
    return sum(search.harms.get(name, 0) for name in scheme.only(place.names).names)


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * math.sqrt(share), 3)
