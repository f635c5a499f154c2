"""Draws the times of a benchmark run."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from bench.contenders import OURS
from bench.report import STEPS, Report

COLOURS = "#8ecae6", "#1d6fa5", "#ffb703"  # by step


def chart(reports: Sequence[Report], title: str) -> Figure:
    """A bar for each contender on each workload, as a multiple of our first device's time."""
    bars = [(report, name) for report in reports for name in report.results]
    figure = Figure(figsize=(8, 1.4 + 0.3 * len(bars)), layout="constrained")
    axes = figure.subplots()
    places = [at + 0.6 * reports.index(report) for at, (report, _) in enumerate(bars)]
    units = np.array([report.seconds(next(iter(report.results)), STEPS) for report, _ in bars])
    ends = np.zeros(len(bars))
    for step, colour in zip(STEPS, COLOURS, strict=True):
        widths = [report.seconds(name, [step]) for report, name in bars] / units
        drawn = axes.barh(places, widths, left=ends, color=colour, label=step)
        ends += widths
    axes.bar_label(drawn, [f"{seconds:.3g} s" for seconds in ends * units], padding=3)
    axes.set_yticks(places, [f"{report.name}: {name}" for report, name in bars])
    for label, (_, name) in zip(axes.get_yticklabels(), bars, strict=True):
        label.set_fontweight("bold" if name in OURS else "normal")
    axes.set(title=title, xlabel="time, as a multiple of gpu_gbm's", xlim=(0, 1.15 * ends.max()))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(STEPS), frameon=False)
    return figure
