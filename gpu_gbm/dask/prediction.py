"""Predicts for a Dask collection, partition by partition."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from scipy.sparse import csr_matrix

from gpu_gbm.booster import Booster
from gpu_gbm.dask.partitions import in_whole_rows, require_one_order
from gpu_gbm.errors import InputError
from gpu_gbm.params import BY_ALIAS


def predict(model: Booster, data: Any, **kwargs: Any) -> Any:
    """Predict lazily, partition by partition.

    Parameters
    ----------
    model : Booster
        The model. It travels to each worker once.
    data : Dask array or Dask data frame
        The rows.
    **kwargs
        Passed to `Booster.predict`, such as `raw_score` or `pred_contrib`. An `init_score` may be a
        column of the same frame as `data`, or an array, local or with any chunks.

    Returns
    -------
    Dask array
        What `Booster.predict` gives. Sparse SHAP values come as a list with an array for each
        class.
    """
    if not isinstance(model, Booster):
        raise InputError(f"The model must be a Booster, not {type(model).__name__}.")
    return by_partition(model.predict, model.num_feature(), data, kwargs)


def by_partition(method: Callable[..., Any], features: int, data: Any, kwargs: Any) -> Any:
    """Call a model's `method` on each partition. The model travels to each worker once."""
    data = in_whole_rows(data, "data")
    is_array = isinstance(data, da.Array)
    if not any(name in BY_ALIAS and BY_ALIAS[name].name == "num_threads" for name in kwargs):
        kwargs = kwargs | {"num_threads": 1}  # Dask runs a partition on each of its threads
    kwargs = dict(kwargs)
    pairs = _with_offsets(data, kwargs.pop("init_score", None))
    function = partial(method, **kwargs)

    # One row shows what the results look like, and whether the arguments are good.
    row: Any = np.zeros((1, data.shape[1] if is_array else features))
    if is_array and hasattr(data._meta, "tocsr"):
        row = csr_matrix(row)
    example = function(row)
    shared = delayed(function, name=f"model-{uuid.uuid4().hex}", traverse=False)
    results = [delayed(_call)(shared, partition, own) for partition, own in pairs]
    sizes = data.chunks[0] if is_array else [np.nan] * len(results)
    if isinstance(example, list):  # sparse SHAP values come as a matrix for each class
        return [_array([r[at] for r in results], sizes, like) for at, like in enumerate(example)]
    return _array(results, sizes, example)


def _call(function: Callable[..., Any], rows: Any, init_score: Any) -> Any:
    return function(rows) if init_score is None else function(rows, init_score=init_score)


def _with_offsets(data: Any, init_score: Any) -> list[tuple[Any, Any]]:
    """Each partition of `data`, and its part of `init_score`."""
    if not is_dask_collection(init_score):
        if not np.ndim(init_score):  # None, or one number
            return [(partition, init_score) for partition in _partitions(data)]
        init_score = da.from_array(np.asarray(init_score), name=False)
    init_score = in_whole_rows(init_score, "init_score")
    are_frames = not (isinstance(data, da.Array) or isinstance(init_score, da.Array))
    if are_frames and data.npartitions == init_score.npartitions:
        # Optimized apart, columns of a shuffled frame would be shuffled apart, into two orders.
        return list(zip(data.to_delayed(False), init_score.to_delayed(False), strict=True))
    rows, init_score = _with_sizes(data), _with_sizes(init_score)
    require_one_order({"data": rows, "init_score": init_score})
    if len(init_score) != len(rows):
        raise InputError(
            f"The init_score is for {len(init_score)} rows, but the data has {len(rows)}."
        )
    parts = _partitions(init_score.rechunk({0: rows.chunks[0]}))
    return list(zip(_partitions(data), parts, strict=True))


def _with_sizes(collection: Any) -> Any:
    """As an array whose chunks' sizes are known, which may take a pass over it."""
    if not isinstance(collection, da.Array):
        return collection.to_dask_array(lengths=True)
    return collection.copy().compute_chunk_sizes() if np.isnan(collection.shape[0]) else collection


def _partitions(data: Any) -> list[Any]:
    return list(data.to_delayed().flat if isinstance(data, da.Array) else data.to_delayed())


def _array(blocks: Sequence[Any], sizes: Sequence[float], like: Any) -> Any:
    pairs = zip(blocks, sizes, strict=True)
    return da.concatenate(
        [da.from_delayed(block, (size, *like.shape[1:]), meta=like[:0]) for block, size in pairs]
    )
