"""The standard distributions of the noise on a log time, as negative log likelihoods.

All work with logarithms of probabilities, which stay accurate where the probabilities underflow.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, override

from gpu_gbm.backend.ops.expression import Value, maximum, minimum, to_float, where
from gpu_gbm.backend.ops.math import erfcx, exp, expm1, host_log, log, sigmoid, softplus

FAR = 700.0  # exp(-FAR) is nothing, and exp(FAR) is still finite
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class Terms(NamedTuple):
    """A negative log likelihood, and its two derivatives as all of its arguments move together."""

    loss: Value
    slope: Value
    curvature: Value


class Distribution(ABC):
    median = 0.0

    @abstractmethod
    def at(self, z: Value) -> Terms:
        """Of the density at `z`."""

    @abstractmethod
    def above(self, z: Value) -> Terms:
        """Of exceeding `z`: the cumulative hazard, the hazard and its slope."""

    def between(self, lower: Value, upper: Value) -> Terms:
        """Of lying in an interval, whose ends may be infinite."""
        first, last = self.above(maximum(lower, -FAR)), self.above(upper)
        gap, slope, curvature = (end - start for start, end in zip(first, last, strict=True))
        odds = 1 / expm1(gap)  # of exceeding the interval, against lying in it
        is_closed = gap < FAR
        return Terms(
            first.loss + where(is_closed, log(1 + odds), 0.0),
            first.slope - where(is_closed, odds * slope, 0.0),
            first.curvature
            + where(is_closed, odds * ((1 + odds) * slope * slope - curvature), 0.0),
        )


class Symmetric(Distribution):
    @override
    def between(self, lower: Value, upper: Value) -> Terms:
        """Mirrored into the upper tail, where hazards do not vanish."""
        is_low = lower + upper < 0
        terms = super().between(where(is_low, -upper, lower), where(is_low, -lower, upper))
        return terms._replace(slope=where(is_low, -terms.slope, terms.slope))


class Normal(Symmetric):
    @override
    def at(self, z: Value) -> Terms:
        return Terms(z * z / 2 + host_log(_ROOT_TWO_PI), z, to_float(1))

    @override
    def above(self, z: Value) -> Terms:
        square = z * z / 2
        bell = exp(-square)
        tail = erfcx(abs(z) * math.sqrt(0.5)) / 2
        is_high = z > 0  # there, the chance and the density are both divided by `bell`
        chance = where(is_high, tail, 1 - tail * bell)
        hazard = where(is_high, 1.0, bell) / (_ROOT_TWO_PI * chance)
        rise = where(z > 1e4, 1.0, hazard * (hazard - z))  # the difference loses its digits
        return Terms(where(is_high, square, 0.0) - log(chance), hazard, rise)


class Logistic(Symmetric):
    @override
    def at(self, z: Value) -> Terms:
        loss, slope, curvature = self.above(z)
        return Terms(2 * loss - z, 2 * slope - 1, 2 * curvature)

    @override
    def above(self, z: Value) -> Terms:
        hazard = sigmoid(z)
        return Terms(softplus(z), hazard, hazard * (1 - hazard))


class Extreme(Distribution):
    """Gumbel's distribution of minima, under which the time itself has Weibull's."""

    median = host_log(host_log(2))
    _STEEPEST = 1e13  # keeps derivatives within a float32; their ratio, the Newton step, stays 1
    _LINEAR = -40.0  # below it, the loss of an interval is linear to the last digit

    @override
    def at(self, z: Value) -> Terms:
        loss, slope, curvature = self.above(z)
        return Terms(loss - z, slope - 1, curvature)

    @override
    def above(self, z: Value) -> Terms:
        hazard = exp(z)
        bounded = minimum(hazard, self._STEEPEST)
        return Terms(hazard, bounded, bounded)

    @override
    def between(self, lower: Value, upper: Value) -> Terms:
        shift = maximum(self._LINEAR - upper, 0.0)
        terms = super().between(lower + shift, upper + shift)
        return terms._replace(loss=terms.loss + shift)


DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": Normal(),
    "logistic": Logistic(),
    "extreme": Extreme(),
}
