"""LightGBM's three charts. Each returns its matplotlib axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpu_gbm import log
from gpu_gbm.errors import InputError
from gpu_gbm.plotting import canvas
from gpu_gbm.plotting.canvas import Axes, Pair
from gpu_gbm.plotting.text import literal, number, wrapped


def plot_importance(
    booster: Any,
    ax: Axes | None = None,
    height: float = 0.2,
    xlim: Pair | None = None,
    ylim: Pair | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Feature importance",
    ylabel: str | None = "Features",
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    figsize: Pair | None = None,
    dpi: int | None = None,
    grid: bool = True,
    precision: int | None = 3,
    **kwargs: Any,
) -> Axes:
    """Draw a bar for each feature's number of splits, or for their total gain.

    Parameters
    ----------
    booster : Booster or fitted estimator
        The model.
    ax : matplotlib.axes.Axes, optional
        The axes to draw into. The default is a new figure.
    height : float
        The thickness of a bar.
    xlim : (float, float), optional
        The limits of the x axis.
    ylim : (float, float), optional
        The limits of the y axis.
    title : str or None
        The title.
    xlabel : str or None
        The label of the x axis, in which "@importance_type@" is filled in.
    ylabel : str or None
        The label of the y axis.
    importance_type : {"auto", "split", "gain"}
        What to measure. "auto" is an estimator's own `importance_type`, or else "split".
    max_num_features : int, optional
        Show only so many of the most important features.
    ignore_zero : bool
        Leave out the features that the model does not use.
    figsize : (float, float), optional
        A new figure's width and height, in inches.
    dpi : int, optional
        A new figure's resolution.
    grid : bool
        Draw a grid.
    precision : int or None
        How many decimals of a gain to show.
    **kwargs
        Passed to `Axes.barh`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    if importance_type == "auto":
        importance_type = getattr(booster, "importance_type", "split")
    booster = canvas.as_booster(booster)
    importance = booster.feature_importance(importance_type)
    names = booster.feature_name()
    order = np.argsort(-importance, kind="stable")
    order = order[importance[order] > 0] if ignore_zero else order
    order = order[: max_num_features if max_num_features and max_num_features > 0 else None][::-1]
    if not len(order):
        raise InputError("The model has no splits, so no feature has any importance.")

    ax = canvas.axes_with_rows(ax, [names[feature] for feature in order], figsize, dpi, gap=0.08)
    values = importance[order].tolist()
    bars = ax.barh(range(len(order)), values, height=height, **kwargs)
    labels = [number(value, precision if importance_type == "gain" else None) for value in values]
    ax.bar_label(bars, labels, padding=3, fontsize=0.85 * ax.get_yticklabels()[0].get_size())
    xlim = xlim or (0, max(values) * (1.04 + 0.018 * len(labels[-1])) or 1)  # room for the label
    xlabel = xlabel and xlabel.replace("@importance_type@", importance_type)
    return canvas.finish(ax, (title, xlabel, ylabel), xlim, ylim, grid)


def plot_split_value_histogram(
    booster: Any,
    feature: int | str,
    bins: int | str | None = None,
    ax: Axes | None = None,
    width_coef: float = 0.8,
    xlim: Pair | None = None,
    ylim: Pair | None = None,
    title: str | None = "Split value histogram for feature with @index/name@ @feature@",
    xlabel: str | None = "Feature split value",
    ylabel: str | None = "Count",
    figsize: Pair | None = None,
    dpi: int | None = None,
    grid: bool = True,
    **kwargs: Any,
) -> Axes:
    """Draw how often the model splits a numerical feature at each value.

    Parameters
    ----------
    booster : Booster or fitted estimator
        The model.
    feature : int or str
        The feature's number or name.
    bins : int or str, optional
        As in `numpy.histogram`. The default is as many bins as there are distinct thresholds.
    ax : matplotlib.axes.Axes, optional
        The axes to draw into. The default is a new figure.
    width_coef : float
        A bar's width, as a share of its bin's.
    xlim : (float, float), optional
        The limits of the x axis.
    ylim : (float, float), optional
        The limits of the y axis.
    title : str or None
        The title, in which "@feature@" and "@index/name@" are filled in.
    xlabel : str or None
        The label of the x axis.
    ylabel : str or None
        The label of the y axis.
    figsize : (float, float), optional
        A new figure's width and height, in inches.
    dpi : int, optional
        A new figure's resolution.
    grid : bool
        Draw a grid.
    **kwargs
        Passed to `Axes.bar`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    counts, edges = canvas.as_booster(booster).get_split_value_histogram(feature, bins)
    if not counts.any():
        raise InputError(f"The model has no split at a value of feature {feature!r}.")
    ax = canvas.new_axes(figsize, dpi) if ax is None else ax
    ax.bar((edges[:-1] + edges[1:]) / 2, counts, width_coef * np.diff(edges), **kwargs)
    ax.yaxis.get_major_locator().set_params(integer=True)
    if title:
        name = literal(wrapped(str(feature)))
        title = title.replace("@index/name@", "name" if isinstance(feature, str) else "index")
        title = title.replace(" @feature@", "\n@feature@" if len(name) > 12 else " @feature@")
        title = title.replace("@feature@", name)
    return canvas.finish(ax, (title, xlabel, ylabel), xlim, ylim, grid)


def plot_metric(
    booster: Any,
    metric: str | None = None,
    dataset_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    xlim: Pair | None = None,
    ylim: Pair | None = None,
    title: str | None = "Metric during training",
    xlabel: str | None = "Iterations",
    ylabel: str | None = "@metric@",
    figsize: Pair | None = None,
    dpi: int | None = None,
    grid: bool = True,
) -> Axes:
    """Draw a metric by iteration, with a line for each data set.

    Parameters
    ----------
    booster : dict or fitted estimator
        An estimator, or the dict that `record_evaluation` filled. A Booster keeps no history.
    metric : str, optional
        The metric. The default is the first that was recorded.
    dataset_names : list of str, optional
        The data sets. The default is all of them.
    ax : matplotlib.axes.Axes, optional
        The axes to draw into. The default is a new figure.
    xlim : (float, float), optional
        The limits of the x axis.
    ylim : (float, float), optional
        The limits of the y axis.
    title : str or None
        The title.
    xlabel : str or None
        The label of the x axis.
    ylabel : str or None
        The label of the y axis, in which "@metric@" is filled in.
    figsize : (float, float), optional
        A new figure's width and height, in inches.
    dpi : int, optional
        A new figure's resolution.
    grid : bool
        Draw a grid.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    history = _history(booster)
    names = list(history if dataset_names is None else dataset_names)
    if not names or not set(names) <= set(history):
        raise InputError(f"dataset_names must be some of {list(history)}, not {dataset_names!r}.")
    recorded = list(history[names[0]])
    if metric is None:
        metric = next(iter(recorded), "")
        if len(recorded) > 1:
            log.user_warning(f"Several metrics were recorded; plotting {metric}.")
    for name in names:
        if metric not in history[name]:
            raise InputError(f"{name!r} has no metric {metric!r}, only {list(history[name])}.")

    ax = canvas.new_axes(figsize, dpi) if ax is None else ax
    curves = [history[name][metric] for name in names]
    lines = [
        ax.plot(curve, label=literal(name), marker="o" if len(curve) == 1 else None)[0]
        for name, curve in zip(names, curves, strict=True)
    ]
    canvas.legend(ax, lines, names)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ylabel = ylabel and ylabel.replace("@metric@", literal(wrapped(metric)))
    return canvas.finish(ax, (title, xlabel, ylabel), xlim, ylim, grid)


def _history(source: Any) -> Mapping[str, Mapping[str, Sequence[float]]]:
    if hasattr(type(source), "booster_"):
        canvas.as_booster(source)  # an estimator says so if it is not fitted
        source = source.evals_result_
    if not isinstance(source, Mapping) or not all(isinstance(v, Mapping) for v in source.values()):
        raise InputError(
            "plot_metric takes an estimator or the dict that the callback record_evaluation "
            f"filled, not this {type(source).__name__}."
        )
    if not source:
        raise InputError("No metrics were recorded. Train with a validation set.")
    return source
