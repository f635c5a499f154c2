"""Losses: their derivatives, the best constant to start from, and how a score becomes an output."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from gpu_gbm.backend import Backend
from gpu_gbm.backend.expression import CLASS, Value, equal, to_float, to_int, where
from gpu_gbm.backend.records import Array
from gpu_gbm.boosting.maths import exp, host_log, sigmoid
from gpu_gbm.boosting.targets import Targets
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params

EPSILON = 1.0000000036274937e-15  # LightGBM's floor on probabilities: 1e-15 as a float32


@dataclass(frozen=True)
class Objective:
    """A subclass's fields are the parameters of the same names."""

    name: ClassVar[str]
    constant_hessian: ClassVar[bool] = False
    renews_leaves: ClassVar[bool] = False  # a grown tree's outputs are replaced by quantiles

    @property
    def classes(self) -> int:
        """How many trees an iteration grows."""
        return 1

    @property
    def header(self) -> str | None:
        """The model file's objective line: what turning scores into outputs depends on."""
        settings = (f"{field.name}:{getattr(self, field.name)!r}" for field in fields(self))
        return " ".join([self.name, *(setting.removesuffix(".0") for setting in settings)])

    def check_labels(self, targets: Targets) -> None:
        """Raise if a label is outside the loss's domain."""

    def base_scores(self, targets: Targets) -> tuple[float, ...]:
        """The best constant score for each class."""
        raise NotImplementedError

    def derivatives(self, label: Value, score: Value) -> tuple[Value, Value]:
        """The loss's gradient and hessian in `score`."""
        raise NotImplementedError

    def transform(self, backend: Backend, scores: Array) -> Array:
        """The outputs for scores [class, row]; possibly the same array."""
        return scores

    def differentiate(self, targets: Targets, scores: Array, out: tuple[Array, ...]) -> None:
        """Fill `out` with the gradients, and the hessians unless they are all 1."""
        arguments = targets.weight, targets.label, scores, *self._row_terms(targets.backend, scores)
        formula = self._weighted if len(out) == 2 else self._gradient
        targets.backend.fuse(formula)(*arguments, out=out)

    def _row_terms(self, backend: Backend, scores: Array) -> tuple[Array, ...]:
        """Further arguments of `derivatives`, which depend on all of a row's scores."""
        return ()

    def _weighted(self, weight: Value | None, *arguments: Value) -> tuple[Value, Value]:
        gradient, hessian = self.derivatives(*arguments)
        return (gradient, hessian) if weight is None else (gradient * weight, hessian * weight)

    def _gradient(self, *arguments: Any) -> Value:
        return self._weighted(*arguments)[0]


@dataclass(frozen=True)
class SquaredError(Objective):
    name = "regression"
    constant_hessian = True

    def base_scores(self, targets: Targets) -> tuple[float, ...]:
        return (targets.mean(targets.label),)

    def derivatives(self, label: Value, score: Value) -> tuple[Value, Value]:
        return score - label, to_float(1)


def is_positive(label: Value) -> Value:
    return label > 0


def _is_zero_or_one(label: Value) -> Value:
    return equal(label, 0) | equal(label, 1)


def _is_sign(label: Value) -> Value:
    return equal(abs(label), 1)


def check_binary_labels(targets: Targets, user: str) -> None:
    if targets.first_failing(_is_sign) is not None:
        targets.require(_is_zero_or_one, f"{user} needs labels 0 and 1 (or -1 and 1)")


@dataclass(frozen=True)
class Binary(Objective):
    """Log loss of the probability sigmoid(`sigmoid` * score)."""

    name = "binary"
    sigmoid: float

    def check_labels(self, targets: Targets) -> None:
        check_binary_labels(targets, "Objective binary")

    def base_scores(self, targets: Targets) -> tuple[float, ...]:
        share = min(max(targets.mean_of(is_positive), EPSILON), 1 - EPSILON)
        return (host_log(share / (1 - share)) / self.sigmoid,)

    def derivatives(self, label: Value, score: Value) -> tuple[Value, Value]:
        sign = where(is_positive(label), -1.0, 1.0)
        wrong = self._probability(sign * score)  # unlike 1 - p, this keeps its small values
        return self.sigmoid * sign * wrong, self.sigmoid * self.sigmoid * wrong * (1 - wrong)

    def transform(self, backend: Backend, scores: Array) -> Array:
        return backend.fuse(self._probability)(scores, out=backend.xp.empty_like(scores))

    def _probability(self, score: Value) -> Value:
        return sigmoid(self.sigmoid * score)


def _itself(score: Value) -> Value:
    return score


def _odds(score: Value, top: Value) -> Value:
    return exp(score - top)


def _softmax(score: Value, top: Value, total: Value) -> Value:
    return _odds(score, top) / total


@dataclass(frozen=True)
class Softmax(Objective):
    name = "multiclass"
    num_class: int

    @property
    def classes(self) -> int:
        return self.num_class

    def check_labels(self, targets: Targets) -> None:
        rule = f"With num_class={self.num_class}, labels are whole numbers from 0 to"
        targets.require(self._is_class, f"{rule} {self.num_class - 1}")

    def base_scores(self, targets: Targets) -> tuple[float, ...]:
        shares = (targets.mean_of(equal, k) for k in range(self.num_class))
        return tuple(host_log(max(share, EPSILON)) for share in shares)

    def derivatives(self, label: Value, score: Value, *row_terms: Value) -> tuple[Value, Value]:
        p = _softmax(score, *row_terms)
        redundancy = self.num_class / (self.num_class - 1)  # all K scores move for K - 1 freedoms
        return p - equal(label, CLASS), redundancy * p * (1 - p)

    def transform(self, backend: Backend, scores: Array) -> Array:
        terms = self._row_terms(backend, scores)
        return backend.fuse(_softmax)(scores, *terms, out=backend.xp.empty_like(scores))

    def _row_terms(self, backend: Backend, scores: Array) -> tuple[Array, ...]:
        top, total = backend.xp.empty((2, scores.shape[1]))
        backend.fuse(_itself, "max")(scores, out=top)
        return top, backend.fuse(_odds, "sum")(scores, top, out=total)

    def _is_class(self, label: Value) -> Value:
        in_range = (label >= 0) & (label < self.num_class)
        return in_range & equal(label, to_int(where(in_range, label, 0)))


@dataclass(frozen=True)
class Custom(Objective):
    """The user supplies the derivatives, and scores are outputs as they are."""

    name = "custom"
    num_class: int

    @property
    def classes(self) -> int:
        return self.num_class

    @property
    def header(self) -> None:
        return None

    def base_scores(self, targets: Targets) -> tuple[float, ...]:
        return (0.0,) * self.num_class

    def differentiate(self, targets: Targets, scores: Array, out: tuple[Array, ...]) -> None:
        raise InputError("Objective custom needs a function: pass it as objective, or as fobj.")


_OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (SquaredError, Binary, Softmax, Custom)
}


def from_params(params: Params) -> Objective:
    kind = _OBJECTIVES[params.objective]
    return kind(**{field.name: getattr(params, field.name) for field in fields(kind)})


def from_header(header: str) -> Objective:
    name, *settings = header.split(" ")
    if name not in _OBJECTIVES or not all(":" in setting for setting in settings):
        raise InputError(f"The model's objective, {header!r}, is not supported.")
    given: dict[str, str] = dict(setting.split(":", 1) for setting in settings)
    return from_params(Params.parse({"objective": name} | given))
