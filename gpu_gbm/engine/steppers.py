"""The ways to take several Boosters, such as the folds of `cv`, through one iteration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, override

from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.booster import Booster
from gpu_gbm.engine.thread_pool import ThreadPool
from gpu_gbm.metrics.result import EvalResult

type Evaluate = Callable[[Booster], Pending[list[EvalResult]]]
type Queued = tuple[Pending[Any], Pending[list[list[EvalResult]]]]  # the trees, and the metrics


class InTurn:
    """One after another. On a GPU, those that share a list of `companions` share their launches."""

    def __init__(self, boosters: Sequence[Booster], companions: list[Grower] | None) -> None:
        self._boosters = boosters
        self._companions = companions

    def announce(self) -> None:
        """Tell the device what the next iteration will grow."""
        if self._companions is not None:
            for booster in self._boosters:
                booster.announce_update(self._companions)

    def step(self, evaluate: Evaluate | None) -> Queued:
        trees = Pending.all([booster.queue_update() for booster in self._boosters])
        return trees, self._evaluated(evaluate)

    def _evaluated(self, evaluate: Evaluate | None) -> Pending[list[list[EvalResult]]]:
        return Pending.all(map(evaluate, self._boosters) if evaluate else ())


class SideBySide(InTurn):
    """Each in a thread of the pool, which works through their iterations as a GPU would.

    If it must not `run_ahead`, an iteration is waited for, and evaluated in the caller's thread.
    """

    def __init__(self, boosters: Sequence[Booster], pool: ThreadPool, run_ahead: bool) -> None:
        super().__init__(boosters, None)
        self._pool = pool
        self._run_ahead = run_ahead
        self._latest: list[Pending[Any]] = [Pending.of(None)] * len(boosters)

    @override
    def step(self, evaluate: Evaluate | None) -> Queued:
        def iterate(booster: Booster, previous: Pending[Any]) -> tuple[Pending[bool], Any]:
            previous.read()
            trees = booster.queue_update()
            return trees, evaluate(booster).read() if evaluate and self._run_ahead else []

        pairs = zip(self._boosters, self._latest, strict=True)
        self._latest = [self._pool.submit(partial(iterate, *pair)) for pair in pairs]
        done = Pending.all(self._latest)
        trees = done.then(lambda parts: [trees.read() for trees, _ in parts])
        if self._run_ahead:
            return trees, done.then(lambda parts: [results for _, results in parts])
        done.read()
        return trees, self._evaluated(evaluate)


@contextmanager
def stepper_for(
    boosters: Sequence[Booster], companions: list[Grower] | None, run_ahead: bool
) -> Iterator[InTurn]:
    first = boosters[0]
    if len(boosters) == 1 and companions is None:
        yield InTurn(boosters, None)
    elif any(booster.device != "cpu" for booster in boosters):
        yield InTurn(boosters, [] if companions is None else companions)
    else:
        rows = first.train_set.num_data() if first.train_set else 0
        pool = ThreadPool(first._params, len(boosters), rows)
        # A user's objective may not be safe to call from several threads.
        if pool.size == 1 or any(booster._objective for booster in boosters):
            yield InTurn(boosters, None)
        else:
            with pool:
                yield SideBySide(boosters, pool, run_ahead)
