"""Treats the layers that quantize badly, cheapest first, until the loss is well in its limit."""

import bisect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import onnx

from doctor.progress import log
from doctor.quantizing.loss.measures import Measure
from doctor.quantizing.loss.signals import Signal, noise_share, stacked
from doctor.quantizing.network import Network
from doctor.quantizing.running import Named, Runner
from doctor.quantizing.treatments import Place, Treatments
from doctor.quantizing.writing import Scheme, written
from doctor.reports.quantization import OutputLoss
from doctor.verification.effort import affordable

UNSEEN_SHARE = 3
"""The first samples, one in so many, stay out of calibration. They show ranges being exceeded."""
_MOST_WORK_IN_FLOAT, _MOST_WEIGHTS_IN_FLOAT = 0.5, 0.25
"""Beyond these shares, the result would not be the integer program that was asked for."""
_NEARLY = 1.15
_PLAIN_HARM, _TRIFLING_COST = 2e-3, 0.01
"""A place that does this much harm alone stays float in any case, if that costs next to nothing."""
_SHARE_WORTH_A_LOOK = 0.01
_PLACES_BETWEEN_NEWS = 20
_WORK_OF_A_PROBE, _FEWEST_PROBED, _MOST_PROBED = 3e9, 6, 32


@dataclass
class Trials:
    """Runs schemes beside the float model."""

    network: Network
    runner: Runner
    samples: Sequence[Named]
    measures: Sequence[Measure]
    expected: Sequence[Named]
    """The outputs and the heads, on each sample."""

    def losses(self, scheme: Scheme) -> list[OutputLoss]:
        """On all samples, or on those outside calibration if that is worse."""
        expected, unseen = self.expected, max(len(self.samples) // UNSEEN_SHARE, 1)
        actual = self._run(scheme, self.samples, [*expected[0]])
        return [
            max(
                measure.loss(expected, actual),
                measure.loss(expected[:unseen], actual[:unseen]),
                key=lambda each: each.loss,
            )
            for measure in self.measures
        ]

    def excess(self, scheme: Scheme) -> float:
        """The worst loss, over the part of its limit that is aimed for."""
        pairs = zip(self.losses(scheme), self.measures, strict=True)
        return max(each.loss / (each.limit * measure.aim) for each, measure in pairs)

    def harm(self, scheme: Scheme) -> float:
        """The share of noise. Classes and boxes change in jumps, so the heads stand in for them."""
        probes = [each.name for each in self.measures if isinstance(each, Signal)]
        probes += self.network.heads if len(probes) < len(self.measures) else []
        work = sum(map(self.network.work, filter(self.network.multiplies, self.network.nodes)))
        count = affordable(_WORK_OF_A_PROBE, work, _FEWEST_PROBED, _MOST_PROBED)
        actual = self._run(scheme, self.samples[:count], probes)
        return sum(noise_share(*stacked(name, self.expected[:count], actual)) for name in probes)

    def _run(self, scheme: Scheme, samples: Sequence[Named], tensors: Sequence[str]) -> list[Named]:
        return list(self.runner.run(written(self.network, scheme), samples, tensors))


@dataclass
class SchemeSearch:
    trials: Trials
    treatments: Treatments
    fits: Callable[[onnx.ModelProto], bool]
    """Whether its program keeps to the budgets."""
    has_time: Callable[[], bool]
    harms: dict[str, float] = field(default_factory=dict)
    """Of each tensor and each layer's weights, with all treatments but float."""
    was_cut_short: bool = False
    was_held_by_a_budget: bool = False
    _fits_at_all: bool | None = None

    def best_scheme(self) -> Scheme:
        log.info("choosing ranges and correcting weights")
        scheme = self.treatments.at_no_cost()
        excess = self.trials.excess(scheme)
        if excess > 1 and self._may_go_on() and (other := self.treatments.with_channel_scales()):
            log.info("trying a scale for each channel")
            if (lower := self.trials.excess(other)) < excess and not self._spoils_the_fit(
                scheme, other
            ):
                scheme, excess = other, lower
        self._find_harms(scheme)
        return self._with_floats(scheme, excess)

    def harms_of_layers(self, scheme: Scheme, purpose: str) -> dict[Place, float]:
        """Of rounding each alone, as far as there is time."""
        harms, places = {}, self.treatments.places
        for done, place in enumerate(places):
            if not self._may_go_on():
                break
            if done % _PLACES_BETWEEN_NEWS == 0:
                log.info(f"{purpose}: {done} of {len(places)} layers done")
            harms[place] = self.trials.harm(scheme.only(place.names))
        return harms

    def _find_harms(self, scheme: Scheme) -> None:
        """Only a layer that matters gets a second trial, which tells its weights from its input."""
        harms = self.harms_of_layers(scheme, "finding the layers that lose the most")
        for place, harm in harms.items():
            self.harms[place.names[0]] = harm
            matters = harm > _SHARE_WORTH_A_LOOK * sum(harms.values())
            if place.tensor and place.weights and matters and self._may_go_on():
                self.harms[place.weights] = min(
                    self.trials.harm(scheme.only([place.weights])), harm
                )
                self.harms[place.tensor] -= self.harms[place.weights]

    def _may_go_on(self) -> bool:
        self.was_cut_short |= not self.has_time()
        return not self.was_cut_short

    def _spoils_the_fit(self, scheme: Scheme, other: Scheme) -> bool:
        """A budget that the cheaper scheme misses too is no reason to lose accuracy."""
        if self.fits(written(self.trials.network, other)):
            return False
        if self._fits_at_all is None:
            self._fits_at_all = self.fits(written(self.trials.network, scheme))
        self.was_held_by_a_budget |= self._fits_at_all
        return self._fits_at_all

    def _with_floats(self, scheme: Scheme, excess: float) -> Scheme:
        barred: set[str] = set()
        while self._may_go_on():
            ranked = list(self._candidates(barred))
            needed = self._fewest(scheme, excess, ranked) if excess > 1 and ranked else []
            chosen = [name for name in ranked if name in needed or self._is_a_bargain(name)]
            if not chosen or not self._spoils_the_fit(scheme, scheme.without(chosen)):
                return scheme.without(chosen)
            barred.add(chosen[self._first_too_large(scheme, chosen)])
        return scheme

    def _is_a_bargain(self, name: str) -> bool:
        return self.harms[name] > _PLAIN_HARM and self._cost(name) < _TRIFLING_COST

    def _first_too_large(self, scheme: Scheme, names: Sequence[str]) -> int:
        def is_too_large(place: int) -> bool:
            with_floats = scheme.without(names[: place + 1])
            return not self._may_go_on() or self._spoils_the_fit(scheme, with_floats)

        return bisect.bisect(range(len(names) - 1), False, key=is_too_large)

    def _fewest(self, scheme: Scheme, excess: float, ranked: list[str]) -> list[str]:
        """The first of them that reach the aim, or that do nearly as well as all."""

        def is_enough(count: int) -> bool:
            if not self._may_go_on():
                return False
            log.info(f"trying {count} of the most harmful tensors in float")
            return self.trials.excess(scheme.without(ranked[:count])) <= aim

        aim = max(self.trials.excess(scheme.without(ranked)) * _NEARLY, 1)
        if excess <= aim:
            return []
        return ranked[: 1 + bisect.bisect(range(1, len(ranked)), False, key=is_enough)]

    def _candidates(self, barred: Collection[str]) -> Iterator[str]:
        """Those that do the most harm for their cost come first."""
        chosen: list[str] = []
        for name in sorted(self.harms, key=lambda n: -self.harms[n] / self._cost(n)):
            work, weights = self._shares_in_float([*chosen, name])
            is_affordable = work <= _MOST_WORK_IN_FLOAT and weights <= _MOST_WEIGHTS_IN_FLOAT
            if is_affordable and name not in barred:
                chosen.append(name)
                yield name

    def _cost(self, name: str) -> float:
        network = self.trials.network
        stored = sum(math.prod(network.shapes[each]) for each in network.stored)
        ram = math.prod(network.shapes.get(name, [0])) / max(stored, 1)
        return sum(self._shares_in_float([name])) + ram + 1e-3

    def _shares_in_float(self, names: Collection[str]) -> tuple[float, float]:
        """Of the multiply-adds that could be on bytes, and of the weights."""
        network = self.trials.network
        products = [node for node in network.nodes if network.multiplies(node)]
        in_bytes = [node for node in products if node.input[0] in self.treatments.tensors]
        work = sum(network.work(node) for node in in_bytes if {*node.input[:2]} & {*names})
        weights = sum(network.weight_count(name) for name in names if name in network.layers)
        all_weights = sum(map(network.weight_count, network.layers))
        return work / max(sum(map(network.work, products)), 1), weights / all_weights
