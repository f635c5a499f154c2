"""The client's part in a fit: it starts a task on each worker, and watches over them."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, Future

from gpu_gbm import log
from gpu_gbm.booster import Booster
from gpu_gbm.boosting.custom import Metrics, metric_functions
from gpu_gbm.callback import Callback
from gpu_gbm.dask.callbacks import histories
from gpu_gbm.dask.comm import listen
from gpu_gbm.dask.dataset import Dataset
from gpu_gbm.dask.worker import Job, Outcome, take_part
from gpu_gbm.engine.fits import InitModel, loaded
from gpu_gbm.engine.loop import Loop
from gpu_gbm.errors import InputError, WorkerError
from gpu_gbm.params import Params, update_params, without_dialect

ROLL_CALL_SECONDS = 0.5


def train(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Iterable[Dataset] | Dataset | None = None,
    valid_names: Iterable[str] | str | None = None,
    feval: Metrics = None,
    init_model: InitModel = None,
    *,
    callbacks: Iterable[Callback] | None = None,
) -> Booster:
    """Train a model on the workers that hold the rows of `train_set`.

    Parameters
    ----------
    params : dict
        Parameters, under any of LightGBM's names for them. An unknown name is an error.
    train_set : gpu_gbm.dask.Dataset
        The rows to learn from.
    num_boost_round : int
        The number of iterations to run. `num_iterations` in `params` wins over it.
    valid_sets : gpu_gbm.dask.Dataset or list of them
        Rows on which to compute the metrics. They need the client of `train_set`.
    valid_names : str or list of str
        A name for each of `valid_sets`. The defaults are `valid_0`, `valid_1` and so on.
    feval : callable or list of callable
        Custom metrics. Each takes `(predictions, dataset)` and returns `(name, value,
        is_higher_better)`, or a list of those.
    init_model : path, Booster or fitted estimator
        A model to add trees to, from gpu_gbm or from LightGBM.
    callbacks : list of callable
        Functions to call in each iteration. Each worker runs a copy of each.

    Returns
    -------
    Booster
        An ordinary local model, which ends at its best iteration.
    """
    valid = (
        list(valid_sets) if isinstance(valid_sets, Iterable) else [valid_sets] * bool(valid_sets)
    )
    for dataset in (train_set, *valid):
        if not isinstance(dataset, Dataset):
            kind = f"{type(dataset).__module__}.{type(dataset).__name__}"
            raise InputError(f"A data set must be a gpu_gbm.dask.Dataset, not a {kind}.")
        if dataset.client is not train_set.client:
            raise InputError("The training set and the validation sets must have one client.")
    sets = list(dict.fromkeys([train_set, *valid]))
    parsed = Params.parse(train_set.options["params"], params)
    if (
        parsed.device_type.lower() != "cpu"
        and max(parsed.num_gpu, len(parsed.gpu_device_id_list)) > 1
    ):
        raise InputError(
            "A Dask worker trains on one GPU. Leave out num_gpu and gpu_device_id_list, and start "
            "a worker for each GPU."
        )
    calls = list(callbacks or ())
    Loop(parsed, calls, has_feval=False, quiet=True)  # which checks them
    params = without_dialect(params)
    if parsed.snapshot_freq > 0:
        update_params(params, {"output_model": str(Path(parsed.output_model).absolute())})
    arguments = {
        "num_boost_round": num_boost_round,
        "valid_names": valid_names,
        "feval": metric_functions(feval),
        "init_model": loaded(init_model),
    }

    first = train_set.deal()
    name = f"gpu_gbm-fit-{uuid.uuid4().hex}"
    addresses = list(first)
    job = Job(name, addresses, params, parsed, list(map(sets.index, valid)), calls, arguments)
    dealt: list[Mapping[str, list[int] | None]]
    if parsed.tree_learner == "feature":
        dealt = [dict.fromkeys(addresses)] * len(sets)
    else:
        dealt = [first, *(dataset.deal(addresses) for dataset in sets[1:])]
    shares = [
        [s.share(d[worker]) for s, d in zip(sets, dealt, strict=True)] for worker in addresses
    ]

    booster, recorded = _run(train_set.client, job, shares)
    for history, filled in zip(histories(calls), recorded, strict=True):
        history.clear()
        history.update(filled)
    return booster


def _run(client: Client, job: Job, shares: Sequence[Sequence[tuple[Any, Any]]]) -> Outcome:
    """Whatever ends this call also cancels the tasks, which is how the workers learn to stop."""
    pickled = cloudpickle.dumps(job)
    tasks = []
    news: SimpleQueue[Any] = SimpleQueue()  # messages to print, and tasks that have ended
    client.subscribe_topic(job.name, lambda event: news.put(event[1]))
    try:
        client.run(listen, workers=job.addresses)
        for rank, (worker, own) in enumerate(zip(job.addresses, shares, strict=True)):
            instructions, values = zip(*own, strict=True)
            inputs = pickled, cloudpickle.dumps(instructions), list(values)
            tasks.append(client.submit(take_part, *inputs, key=(job.name, rank), workers=[worker]))
            tasks[-1].add_done_callback(news.put)
        for _ in tasks:
            task = _next_to_end(client, job.addresses, news)
            if task.status != "finished":
                _call_roll(client, job.addresses)
                task.result()
        outcome: Outcome | None = tasks[0].result()
        if outcome is None:
            raise WorkerError(f"Worker {job.addresses[0]} closed during the fit.")
        return outcome
    finally:
        client.cancel(tasks)
        client.unsubscribe_topic(job.name)


def _next_to_end(client: Client, addresses: Sequence[str], news: SimpleQueue[Any]) -> Future:
    while True:
        with suppress(Empty):
            while not isinstance(item := news.get(timeout=ROLL_CALL_SECONDS), Future):
                log.emit(*item)
            return item
        _call_roll(client, addresses)


def _call_roll(client: Client, addresses: Sequence[str]) -> None:
    """Dask would wait for ever for a lost worker to come back for its task."""
    if lost := sorted(set(addresses) - client.nthreads().keys()):
        raise WorkerError(
            f"Worker {lost[0]} was lost during the fit. With snapshot_freq set, init_model can "
            "resume from the last checkpoint."
        )
