"""What the plots share: finding the model, and setting up and labelling the axes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from gpu_gbm.booster import Booster
from gpu_gbm.errors import InputTypeError
from gpu_gbm.plotting.text import literal, wrapped
from gpu_gbm.utils.optional import require

type Axes = Any  # matplotlib's
type Pair = tuple[float, float]

_LINE_INCHES, _MOST_INCHES = 0.17, 60


def as_booster(model: Any) -> Booster:
    """`model` itself, or a fitted estimator's Booster."""
    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if not isinstance(booster, Booster):
        raise InputTypeError(
            f"Expected a gpu_gbm Booster or estimator, not {type(model).__name__}."
        )
    return booster


def checked_pair(name: str, pair: Pair | None) -> Pair | None:
    if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise InputTypeError(f"{name} must be a pair of numbers, not {pair!r}.")
    return pair


def new_axes(figsize: Pair | None, dpi: int | None, natural: Sequence[float] = ()) -> Axes:
    """Axes in a new figure, which is by default of the plot's `natural` size in inches."""
    if natural and (shrink := max(natural) / _MOST_INCHES) > 1:
        natural = tuple(max(side / shrink, min(side, 8)) for side in natural)
    size = checked_pair("figsize", figsize) or natural or None
    pyplot = require("matplotlib.pyplot", extra="plot")
    _, axes = pyplot.subplots(figsize=size, dpi=dpi, layout="constrained")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def axes_with_rows(
    ax: Axes | None, names: Sequence[str], figsize: Pair | None, dpi: int | None, gap: float
) -> Axes:
    """Axes with a row for each name, from the bottom up, and `gap` inches between names."""
    labels = [wrapped(name) for name in names]
    lines = [label.count("\n") + 1 for label in labels]
    pitch = _LINE_INCHES * max(map(sum, pairwise([0, *lines, 0]))) / 2  # keeps neighbours apart
    if ax is None:
        longest = max(len(line) for label in labels for line in label.split("\n"))
        natural = 6 + 0.08 * longest, 1.4 + max(4, len(labels)) * (pitch + gap)
        ax = new_axes(figsize, dpi, natural)
    ax.set_yticks(range(len(labels)), [literal(label) for label in labels])
    if (fit := ax.bbox.height / ax.figure.dpi / len(labels) / pitch) < 1:
        ax.tick_params(axis="y", labelsize=max(1, fit * ax.get_yticklabels()[0].get_size()))
    ax.set_ylim(-0.7, len(labels) - 0.3)
    return ax


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], place: str = "best") -> None:
    """Set afterwards, because matplotlib leaves out names that begin with an underscore."""
    box = ax.legend(handles, ["-"] * len(names), loc=place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(wrapped(name)))


def finish(
    ax: Axes,
    texts: tuple[str | None, str | None, str | None],
    xlim: Pair | None = None,
    ylim: Pair | None = None,
    grid: bool = False,
) -> Axes:
    """`texts` are the title and the two axes' labels. What is None stays as it is."""
    limits = checked_pair("xlim", xlim), checked_pair("ylim", ylim)
    settings = zip(("title", "xlabel", "ylabel", "xlim", "ylim"), (*texts, *limits), strict=True)
    ax.set(**{name: value for name, value in settings if value is not None})
    ax.set_axisbelow(True)
    ax.grid(grid, **({"alpha": 0.3} if grid else {}))
    return ax
