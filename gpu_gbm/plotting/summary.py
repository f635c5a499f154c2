"""A summary of SHAP values that needs only matplotlib."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.inputs.align import for_model
from gpu_gbm.data.inputs.matrix import take_rows
from gpu_gbm.errors import InputError
from gpu_gbm.model.schema import Schema
from gpu_gbm.plotting import canvas
from gpu_gbm.plotting.canvas import Axes, Pair
from gpu_gbm.plotting.text import literal, wrapped
from gpu_gbm.predict.shap import by_class, dense_features

SWARM_COLUMNS, SWARM_HEIGHT = 120, 0.7
MISSING_COLOUR, CATEGORY_COLOUR = "#b4b4b4", "#4f9a78"
LOW_TO_HIGH = "#2468d8", "#9a5fc0", "#e8384f"


def plot_shap_summary(
    booster: Any,
    data: Any,
    ax: Axes | None = None,
    *,
    class_index: int | None = None,
    max_num_features: int = 20,
    max_rows: int = 2000,
    title: str | None = "Effect of each feature",
    figsize: Pair | None = None,
    dpi: int | None = None,
) -> Axes:
    """Draw a dot for each row and feature at its SHAP value, coloured by the feature's value.

    For a categorical feature it names the categories with the lowest and the highest mean effect.
    It does not need shap.

    Parameters
    ----------
    booster : Booster or fitted estimator
        The model.
    data : array, sparse matrix or data frame
        The rows to explain.
    ax : matplotlib.axes.Axes, optional
        The axes to draw into. The default is a new figure.
    class_index : int, optional
        The class to explain. Without it, a multiclass model gets bars of the values' mean size,
        stacked by class.
    max_num_features : int
        Show only so many of the features with the largest effects.
    max_rows : int
        Use a fixed sample of at most so many rows.
    title : str or None
        The title.
    figsize : (float, float), optional
        A new figure's width and height, in inches.
    dpi : int, optional
        A new figure's resolution.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    booster = canvas.as_booster(booster)
    schema = booster._model.schema
    classes = booster._model.classes
    matrix = for_model(data, schema)
    if class_index is not None and class_index not in range(classes):
        raise InputError(f"class_index must be from 0 to {classes - 1}, not {class_index!r}.")
    rows = len(matrix.values)
    if min(rows, max_rows, max_num_features) < 1:
        raise InputError("The summary needs at least one row and one feature.")
    sample = np.sort(np.random.default_rng(0).choice(rows, min(rows, max_rows), replace=False))
    matrix = replace(matrix, values=take_rows(matrix.values, matrix.device_index, sample))
    features = dense_features(schema, matrix)
    effects = by_class(schema, booster.predict(features, pred_contrib=True))[:, :-1]
    effects = effects if class_index is None else effects[:, :, [class_index]]

    sizes = np.abs(effects).mean(axis=0)
    order = np.argsort(-sizes.sum(axis=1), kind="stable")[:max_num_features][::-1].tolist()
    ax = canvas.axes_with_rows(ax, [schema.names[f] for f in order], figsize, dpi, gap=0.24)
    if effects.shape[2] > 1:
        _draw_bars(ax, sizes[order], booster._model.output_names)
        return canvas.finish(ax, (title, "Mean size of the SHAP value", None))
    _draw_swarms(ax, schema, order, features.astype(np.float64), effects[:, :, 0])
    return canvas.finish(ax, (title, "SHAP value (change in the raw score)", None))


def _draw_bars(ax: Axes, sizes: HostArray, outputs: tuple[str, ...]) -> None:
    lefts = np.cumsum(sizes, axis=1) - sizes
    bars = [
        ax.barh(range(len(sizes)), widths, 0.7, left, edgecolor="white", linewidth=0.5)
        for widths, left in zip(sizes.T, lefts.T, strict=True)
    ]
    if len(bars) <= 10:  # after that the colours repeat
        names = list(outputs) or [f"class {k}" for k in range(len(bars))]
        canvas.legend(ax, bars, names, "lower right")


def _draw_swarms(
    ax: Axes, schema: Schema, order: list[int], features: HostArray, effects: HostArray
) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, to_rgba

    colours = LinearSegmentedColormap.from_list("low to high", LOW_TO_HIGH)
    span = np.ptp(effects[:, order]) or 1
    ax.axvline(0, color=MISSING_COLOUR, linewidth=0.8, zorder=0)
    for row, feature in enumerate(order):
        values = features[:, feature]
        own = effects[:, feature]
        known = ~np.isnan(values)
        dots = np.tile(to_rgba(MISSING_COLOUR), (len(values), 1))
        if feature in schema.categorical_features:
            dots[known] = to_rgba(CATEGORY_COLOUR)
            _name_extremes(ax, schema, feature, row, values, own)
        else:
            dots[known] = colours(_ranks(values[known]))
        ax.scatter(own, row + _swarm(own / span), s=9, c=dots, linewidths=0, rasterized=True)
    ax.margins(x=0.12)
    bar = ax.figure.colorbar(ScalarMappable(cmap=colours), ax=ax, aspect=40, fraction=0.04)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Feature value (grey: missing)", labelpad=-12)
    bar.outline.set_visible(False)


def _swarm(places: HostArray) -> HostArray:
    """Heights that pile up the dots that share a place, by turns above and below the line."""
    columns = np.round(places * SWARM_COLUMNS)
    order = np.argsort(columns, kind="stable")
    layer = np.empty(len(places))
    layer[order] = np.arange(len(places)) - np.searchsorted(columns[order], columns[order])
    return np.asarray(np.ceil(layer / 2) * (-1) ** layer * SWARM_HEIGHT / max(layer.max(), 12))


def _ranks(values: HostArray) -> HostArray:
    """From 0 to 1, so that outliers do not wash out the colours."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    spread = np.ptp(ranks) if len(ranks) else 0
    return np.asarray((ranks - ranks.min()) / spread if spread else np.full(len(ranks), 0.5))


def _name_extremes(
    ax: Axes, schema: Schema, feature: int, row: int, values: HostArray, effects: HostArray
) -> None:
    """Label the categories with the lowest and the highest mean effect, one on each side."""
    valid = (values > -1) & (values < np.inf)
    codes, which = np.unique(np.trunc(values[valid]), return_inverse=True)
    means = np.bincount(which, effects[valid]) / np.bincount(which)
    if len(codes) < 2 or not np.ptp(means):
        return
    for extreme, side, offset in [(means.argmin(), "right", -6), (means.argmax(), "left", 6)]:
        label = literal(wrapped(schema.category_text(feature, int(codes[extreme]))))
        place = (effects.min() if offset < 0 else effects.max(), row)
        style = {"ha": side, "va": "center", "size": "x-small", "textcoords": "offset points"}
        ax.annotate(label, place, (offset, 0), **style)
