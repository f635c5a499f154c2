"""The loop over iterations that `train` and `cv` share, and its callbacks."""

from collections.abc import Callable, Iterable
from typing import Any

from gpu_gbm import log
from gpu_gbm.booster import Booster
from gpu_gbm.callback import Callback, CallbackEnv, early_stopping, for_one_fit
from gpu_gbm.checkpoints import save_checkpoint
from gpu_gbm.cv_booster import CVBooster
from gpu_gbm.errors import InputError
from gpu_gbm.evaluation import EvalResult
from gpu_gbm.params import Params
from gpu_gbm.progress import progress


class Loop:
    def __init__(self, params: Params, callbacks: Iterable[Callback]) -> None:
        self._params, self._verbosity = params, params.verbosity
        ordered = list(map(for_one_fit, callbacks))
        if not all(map(callable, ordered)):
            raise InputError(f"callbacks must be a list of functions, not {ordered}.")
        if rounds := max(0, params.early_stopping_round):
            verbose, min_delta = params.verbosity >= log.INFO, params.early_stopping_min_delta
            ordered.append(early_stopping(rounds, params.first_metric_only, verbose, min_delta))
        ordered.sort(key=lambda callback: getattr(callback, "order", -1))
        self._before = [call for call in ordered if getattr(call, "before_iteration", False)]
        self._after = [call for call in ordered if not getattr(call, "before_iteration", False)]

    def run(
        self,
        model: Booster | CVBooster,
        params: dict[str, Any],
        iterations: range,
        evaluate: Callable[[], list[EvalResult]],
        always_evaluate: bool,
    ) -> list[EvalResult]:
        """Returns the metrics after the last iteration, unless a callback stops it early."""
        begin, end, results = iterations.start, iterations.stop, []
        watched = always_evaluate or self._after  # a metric waits for the device, so skip it unseen
        bar = progress(len(iterations), self._verbosity >= log.INFO)
        try:
            with log.verbosity(self._verbosity), bar as advance:
                for iteration in iterations:
                    for callback in self._before:
                        callback(CallbackEnv(model, params, iteration, begin, end, None))
                    model.update()
                    if isinstance(model, Booster):
                        save_checkpoint(model, self._params, iteration + 1)
                    if watched or iteration == end - 1:
                        results = evaluate()
                    for callback in self._after:
                        callback(CallbackEnv(model, params, iteration, begin, end, results))
                    advance()
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["booster"] = model
            raise
        return results
