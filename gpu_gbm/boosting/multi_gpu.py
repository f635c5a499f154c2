"""A fit on several GPUs of one machine, which to its Booster is a fit like any other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, override

from gpu_gbm import devices, log
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.tree.grower import Grower
from gpu_gbm.boosting.custom import Function
from gpu_gbm.boosting.gpu_threads import GpuThreads, ThreadComm
from gpu_gbm.boosting.session import TrainingSession
from gpu_gbm.boosting.shares import Division, JoinedFunctions
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError
from gpu_gbm.metrics.result import EvalResult
from gpu_gbm.model.baseline_hazard import BaselineHazard
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params, canonical

_PLACEMENT = "device_type", "gpu_device_id", "gpu_device_id_list", "num_gpu"


def start_session(
    settings: Mapping[str, Any], train_set: Dataset, init_model: Model | None
) -> TrainingSession:
    """A fit on as many GPUs as `settings` ask for."""
    if settings.get("num_gpu", 1) > 1 or settings.get("gpu_device_id_list"):
        input_gpu = train_set._loaded().source.device_index
        if len(devices.select_all(Params.parse(settings), input_gpu)) > 1:
            return MultiGpuSession(settings, train_set, init_model)
    return TrainingSession(settings, train_set, init_model)


class MultiGpuSession(TrainingSession):
    """The first GPU's fit, which has the others' fits take each step with it.

    All grow the same trees, so whatever only reads the model is inherited.
    """

    def __init__(self, settings: Mapping[str, Any], train_set: Dataset, init_model: Model | None):
        params = Params.parse(settings)
        backends = devices.select_all(params, train_set._loaded().source.device_index)
        self._threads = GpuThreads.of(backends)
        self._is_out_of_step = False
        self._divide = partial(
            Division, count=len(backends), by_rows=params.tree_learner != "feature"
        )
        division = self._divide(train_set, for_training=True)
        common = {name: value for name, value in settings.items() if name not in _PLACEMENT}

        def start(comm: ThreadComm) -> TrainingSession:
            fit = TrainingSession.__new__(TrainingSession) if comm.rank else self
            own = common | {"device_type": comm.backend.name} if comm.rank else settings
            TrainingSession.__init__(fit, own, division.share(comm), init_model)
            _show_whole(fit, comm, train_set)
            return fit

        with log.verbosity(params.verbosity):
            self._others = self._threads.run(start)[1:]
        if others := ", ".join(backend.name for backend in backends[1:]):
            self.choice = replace(self.choice, reason=f"{self.choice.reason}; also on {others}")

    @property
    @override
    def is_outdated(self) -> bool:
        return self._is_out_of_step or super().is_outdated

    @override
    def add_validation(self, dataset: Dataset, name: str) -> None:
        self._read_validation(dataset)
        division = self._divide(dataset, for_training=False)

        def add(fit: TrainingSession, comm: ThreadComm) -> None:
            TrainingSession.add_validation(fit, division.share(comm), name)
            _show_whole(fit, comm, dataset)

        count = len(self.validation_names)
        try:
            self._on_all(add)
        except BaseException:  # the first GPU's rows may have been good
            del (
                self._custom[1 + count :],
                self._versions[1 + count :],
                self.validation_names[count:],
            )
            raise

    @override
    def announce(self, objective: Function | None, companions: list[Grower]) -> None:
        """Its GPUs wait for each other in each step, so it grows alone."""

    @override
    def step(self, objective: Function | None) -> Pending[bool]:
        """It ends with the iteration, as the GPUs wait for each other in any case."""
        return Pending.of(self._on_all(lambda fit, _: TrainingSession.step(fit, objective).read()))

    @override
    def rollback(self) -> None:
        self._on_all(lambda fit, _: TrainingSession.rollback(fit))

    @override
    def reset(self, changes: Mapping[str, Any]) -> Params:
        common = canonical(changes)
        for name in _PLACEMENT:  # here, because each worker has its own
            if common.pop(name, own := getattr(self.params, name)) != own:
                raise InputError(f"Parameter {name} cannot change during a fit.")
        return self._on_all(lambda fit, _: TrainingSession.reset(fit, common))

    @override
    def evaluate(
        self, index: int, name: str, metrics: Sequence[Function]
    ) -> Pending[list[EvalResult]]:
        return Pending.of(
            self._on_all(lambda fit, _: TrainingSession.evaluate(fit, index, name, metrics).read())
        )

    @override
    def baseline_hazard(
        self, model: Model, is_current: bool, ends_fit: bool
    ) -> BaselineHazard | None:
        """These workers can meet at any time."""
        is_current &= not self._is_out_of_step
        return self._on_all(
            lambda fit, _: TrainingSession.baseline_hazard(fit, model, is_current, ends_fit=True)
        )

    def _on_all[T](self, work: Callable[[TrainingSession, ThreadComm], T]) -> T:
        """The first GPU's result. After an error, the fit restarts from that GPU's trees."""
        fits = [self, *self._others]
        try:
            with log.verbosity(self.params.verbosity):
                return self._threads.run(lambda comm: work(fits[comm.rank], comm))[0]
        except BaseException:
            self._is_out_of_step = True
            raise


def _show_whole(fit: TrainingSession, comm: ThreadComm, dataset: Dataset) -> None:
    """Let the user's `dataset` stand for the share of it that `fit` has just been given."""
    table, classes = fit._custom[-1].table, fit.params.trees_per_iteration
    fit._custom[-1] = JoinedFunctions(comm.backend, dataset, table, comm=comm, classes=classes)
    fit._versions[-1] = dataset._loaded().fields.version
