"""Turns a survival model's raw scores into median times and survival curves, where they are."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.expression import CLASS, Value
from gpu_gbm.backend.ops.math import LN2, exp, host_log, log
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs.matrix import as_numbers, holder, on_host
from gpu_gbm.data.vectors import refuse_first
from gpu_gbm.errors import InputError
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.objectives.survival import Aft


def _checked_times(given: Any) -> HostArray:
    times: HostArray = np.atleast_1d(on_host(*as_numbers(given, "times"))).astype(np.float64)
    if times.ndim != 1 or not len(times):
        raise InputError(f"The times must be a list of numbers, not of shape {times.shape}.")
    refuse_first(~(times >= 0), times, "time", "0 or more", "place")
    return times


@contextmanager
def _backend_of(scores: Array) -> Iterator[Backend]:
    gpu = as_numbers(scores, "scores")[1]
    backend = devices.cpu(1) if gpu is None else holder(gpu)
    with backend.active():
        yield backend


def negated(scores: Array) -> Array:
    with _backend_of(scores):
        return -scores


def _curves(function: Any, scores: Array, by_time: HostArray) -> Array:
    """[row, time], from a function of a row's score and of what `by_time` has for each time."""
    with _backend_of(scores) as backend:
        out = backend.xp.empty((len(by_time), len(scores)))
        backend.fuse(function)(scores, backend.to_device(by_time), out=out)
        return backend.xp.ascontiguousarray(out.T)


@dataclass(frozen=True)
class AftCurves:
    objective: Aft

    def survival(self, scores: Array, times: Any) -> Array:
        return _curves(self._survival, scores, _checked_times(times))

    def median(self, scores: Array) -> Array:
        with _backend_of(scores) as backend:
            return backend.fuse(self._median)(scores, out=backend.xp.empty_like(scores))

    def _survival(self, score: Value, times: Value) -> Value:
        noise = (log(times[CLASS]) - score) / self.objective.aft_loss_distribution_scale
        return exp(-self.objective.noise.above(noise).loss)

    def _median(self, score: Value) -> Value:
        return exp(score + self.objective.aft_loss_distribution_scale * self.objective.noise.median)


def _proportional(score: Value, log_hazards: Value) -> Value:
    return exp(-exp(score + log_hazards[CLASS]))


@dataclass(frozen=True)
class CoxCurves:
    baseline: BaselineHazard

    def survival(self, scores: Array, times: Any) -> Array:
        passed = self.baseline.times.searchsorted(_checked_times(times), "right")
        return _curves(
            _proportional, scores, np.append(-math.inf, self.baseline.log_hazards)[passed]
        )

    def median(self, scores: Array) -> Array:
        """The first event time at which survival is a half or less."""
        with _backend_of(scores) as backend:
            log_hazards = backend.to_device(self.baseline.log_hazards)
            times = backend.to_device(np.append(self.baseline.times, math.inf))
            return times[backend.xp.searchsorted(log_hazards, host_log(LN2) - scores)]
