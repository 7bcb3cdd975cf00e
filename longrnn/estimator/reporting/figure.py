"""The figure of a report: predictions, errors by lead and over time, coverage, and inputs."""

import io
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import imread
from matplotlib.ticker import MaxNLocator, PercentFormatter

from longrnn.estimator.reporting.metrics import (
    Drift,
    InputEffect,
    LearningCurve,
    Metrics,
    TargetScores,
)
from longrnn.estimator.reporting.scorer import Excerpt
from longrnn.estimator.reporting.summary import MODELS, compute_skill, format_level
from longrnn.plotting import COLORS, GREY, PREDICTION_COLOR, TARGET_COLOR, set_log_scale, with_style

MAX_TARGETS = 8
MAX_DETAILED_TARGETS = 3  # the others get only the row of predictions
MAX_INPUT_BARS = 10
MAX_LABEL_LENGTH = 16
MAX_GAP = 10  # usual steps between scored rows, past which a line is broken
MAX_RMSE_RATIO = 1.5  # the RMSE axis ends at this multiple of the last value's largest
SPLIT_NAMES = {"held_out": "held-out", "test": "test"}


class NameLabels:
    """Labels for users' names. One that is long, or that the font cannot draw, gets a number."""

    def __init__(self) -> None:
        self.replaced: dict[str, str] = {}  # the label of each such name
        self._font = get_font(findfont(FontProperties()))

    def get_label(self, name: str) -> str:
        is_drawable = name.isprintable() and all(self._font.get_char_index(ord(c)) for c in name)
        if is_drawable and len(name) <= MAX_LABEL_LENGTH:
            return name
        prefix = name[: MAX_LABEL_LENGTH - 5] + "… " if is_drawable else "column "
        return self.replaced.setdefault(name, f"{prefix}[{len(self.replaced) + 1}]")


def _draw_over_time(series_axes: Any, residual_axes: Any, excerpt: Excerpt, level: float) -> None:
    """Draw the predictions and, with `residual_axes`, their errors. Series lie end to end."""
    breaks = np.flatnonzero(np.diff(excerpt.series)) + 1
    time, label = excerpt.time, ""
    if len(breaks):
        time, label = np.arange(len(time)), f"scored values of {len(breaks) + 1} series, end to end"
    elif len(time) > 1:
        breaks = np.flatnonzero(np.diff(time) > MAX_GAP * np.median(np.diff(time))) + 1
    time = np.insert(time, breaks, time[breaks])
    y_true, y_pred, low, high = (
        np.insert(values, breaks, np.nan)
        for values in (excerpt.y_true, excerpt.y_pred, excerpt.low, excerpt.high)
    )
    band = {"color": PREDICTION_COLOR, "alpha": 0.25, "lw": 0}
    series_axes.fill_between(time, low, high, **band, label=f"{format_level(level)} interval")
    series_axes.plot(time, y_true, color=TARGET_COLOR, lw=0.9, label="observed")
    series_axes.plot(time, y_pred, color=PREDICTION_COLOR, lw=0.9, label="predicted")
    series_axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, borderaxespad=0)
    if residual_axes:
        residual_axes.fill_between(time, y_pred - high, y_pred - low, **band)
        residual_axes.axhline(0, color=GREY, lw=0.8)
        residual_axes.plot(time, y_pred - y_true, color=TARGET_COLOR, lw=0.7)
        residual_axes.set(title="Residuals, with the interval", ylabel="predicted − observed")
    for axes in filter(None, (series_axes, residual_axes)):
        axes.set_xlabel(label)
        if time.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _draw_scatter(axes: Any, excerpt: Excerpt) -> None:
    axes.plot(excerpt.y_true, excerpt.y_pred, ".", ms=2.5, alpha=0.5, color=PREDICTION_COLOR)
    axes.axline((excerpt.y_true[0],) * 2, slope=1, color=GREY, lw=0.8)
    axes.locator_params(nbins=4)
    axes.set(xlabel="observed", ylabel="predicted")


def _draw_coverage(axes: Any, result: TargetScores, split: str) -> None:
    bins = result.coverage_by_level
    names = ["{:.0f}–{:.0f}".format(*100 * np.array(scores.quantiles)) for scores in bins]
    axes.axhline(result.level, color=GREY, lw=0.8, ls="--")
    axes.plot(names, [scores.coverage for scores in bins], "o-", color=PREDICTION_COLOR)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylim(max(-0.02, min(axes.get_ylim()[0], result.level - 0.15)), 1.01)
    axes.set_title(f"Coverage, all {SPLIT_NAMES[split]} values")
    axes.set_xlabel("percentile of the prediction")


def _draw_inputs(
    importance_axes: Any, pulse_axes: Any, inputs: list[InputEffect], labels: NameLabels
) -> None:
    """Draw the importance of the first `inputs`. A bar has the color of its pulse response."""
    pulsed = [entry for entry in inputs if entry.response]
    colors = {entry.input: color for entry, color in zip(pulsed, COLORS, strict=False)}
    top_inputs = inputs[:MAX_INPUT_BARS]
    importance_axes.barh(
        range(len(top_inputs)),
        [entry.importance for entry in top_inputs],
        color=[colors.get(entry.input, "0.7") for entry in top_inputs],
        tick_label=[labels.get_label(entry.input) for entry in top_inputs],
    )
    importance_axes.set_ylim(max(len(top_inputs), 4) - 0.5, -0.5)
    importance_axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:,g}%")
    importance_axes.locator_params(axis="x", nbins=4)
    importance_axes.set(title="Importance, out of fold", xlabel="rise in RMSE with it at its mean")

    if not pulsed:
        pulse_axes.set_axis_off()
        return
    step_count = max(10, *(2 * (entry.memory or len(entry.response)) for entry in pulsed))
    pulse_axes.axhline(0, color=GREY, lw=0.8)
    lines = [pulse_axes.plot(e.response[:step_count], color=colors[e.input])[0] for e in pulsed]
    pulse_axes.legend(lines, [labels.get_label(entry.input) for entry in pulsed], fontsize=8)
    pulse_axes.set(title="Response to a pulse of 1 s.d.", xlabel="steps after the pulse")
    pulse_axes.set_ylabel("change in the prediction")


def _draw_learning_curve(axes: Any, curve: LearningCurve) -> None:
    axes.plot(curve.updates, curve.training_rmse, ".-", color=GREY, label="training")
    axes.plot(curve.updates, curve.held_out_rmse, ".-", color=COLORS[3], label="held out")
    if min(curve.training_rmse + curve.held_out_rmse) > 0:
        set_log_scale(axes.yaxis)
    axes.locator_params(axis="x", nbins=4)
    axes.legend()
    axes.set_title("Learning curve of the members")
    axes.set(xlabel="updates", ylabel="RMSE / target's scale")


def _draw_leads(panels: list[Any], result: TargetScores) -> None:
    error_axes, skill_axes, coverage_axes = panels
    leads = [scores.lead for scores in result.leads]
    style = {"marker": "o" if len(leads) <= 14 else "", "ms": 3, "color": "black"}
    errors = {name: [scores.scores[name].rmse for scores in result.leads] for name in result.scores}
    for name, values in errors.items():
        color = {"color": COLORS[list(MODELS).index(name)]}
        line = style | ({"lw": 2, "zorder": 3} if name == "blend" else color)
        error_axes.plot(leads, values, label=MODELS[name].replace("corrected ", ""), **line)
    top = MAX_RMSE_RATIO * max(errors["blend"] + errors.get("last_value", []))
    error_axes.set(title="RMSE", ylim=(0, min(error_axes.get_ylim()[1], top) or 1))
    error_axes.legend(
        loc="upper right", bbox_to_anchor=(-0.13, 1), fontsize=7, handlelength=1, borderaxespad=0
    )
    skill_axes.plot(leads, list(map(compute_skill, result.leads)), **style)
    skill_axes.axhline(0, color=GREY, lw=0.8)
    skill_axes.set_title("Skill against the best naive forecast")
    coverages = [scores.coverage for scores in result.leads]
    coverage_axes.plot(leads, coverages, **style)
    coverage_axes.axhline(result.level, color=GREY, lw=0.8, ls="--")
    coverage_axes.set_title("Coverage; nominal is dashed")
    coverage_axes.set_ylim(min(*coverages, result.level) - 0.1, 1.005)
    for axes in panels:
        axes.set(xlabel="lead", xlim=(leads[0] - 0.5, leads[-1] + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in skill_axes, coverage_axes:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_drift(panels: list[Any], result: TargetScores, drift: Drift) -> None:
    periods = result.residuals_by_period
    ticks = np.unique(np.array([1, 4, 7]) * len(periods) // 8)
    for axes, title in zip(panels, ("RMSE", "Bias", "Coverage"), strict=True):
        key = title.lower()
        axes.plot([getattr(period, key) for period in periods], "o-", ms=3, color=PREDICTION_COLOR)
        axes.axhline(getattr(drift, key), color=GREY, lw=0.8, ls="--")
        axes.set_xticks(ticks, [periods[tick].first[:10] for tick in ticks], fontsize=9)
        axes.set(title=f"{title} over time; held out is dashed", xlabel="start of the period")
    panels[0].set_ylim(bottom=0)
    panels[2].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


@with_style
def draw_figure(metrics: Metrics, excerpts: dict[str, Excerpt]) -> tuple[Figure, dict[str, str]]:
    """Draw the last split, and return the labels that replace names in the figure, by name."""
    (key, split), labels = list(metrics.splits.items())[-1], NameLabels()
    targets = list(split.targets.items())[:MAX_TARGETS]
    row_count = len(targets) + sum(
        1 + (len(result.leads) > 1) + (target in metrics.drift) + (target in metrics.inputs)
        for target, result in targets[:MAX_DETAILED_TARGETS]
    )
    height = 3.2 * max(1, row_count)
    figure = Figure((12.5, height))  # fixed margins: a computed layout draws everything twice
    margins = {"left": 0.125, "right": 0.98, "top": 1 - 0.35 / height, "bottom": 0.5 / height}
    grid = figure.add_gridspec(max(1, row_count), 3, wspace=0.27, hspace=0.42, **margins)
    rows = iter(range(row_count))

    def add_row(*widths: int) -> list[Any]:
        row, edges = next(rows), np.cumsum([0, *widths])
        return [figure.add_subplot(grid[row, start:end]) for start, end in pairwise(edges)]

    for index, (target, result) in enumerate(targets):
        excerpt, (series_axes, scatter_axes) = excerpts[target], add_row(2, 1)
        title = f"{labels.get_label(target)}, {len(excerpt.y_true):,} {SPLIT_NAMES[key]} values"
        series_axes.set_title(title, fontweight="bold")
        _draw_scatter(scatter_axes, excerpt)
        if index >= MAX_DETAILED_TARGETS:
            _draw_over_time(series_axes, None, excerpt, result.level)
            continue
        residual_axes, coverage_axes = add_row(2, 1)
        _draw_over_time(series_axes, residual_axes, excerpt, result.level)
        _draw_coverage(coverage_axes, result, key)
        if len(result.leads) > 1:
            residual_axes.set_title("Residuals of these consecutive forecasts, each at all leads")
            _draw_leads(add_row(1, 1, 1), result)
        if target in metrics.drift:
            _draw_drift(add_row(1, 1, 1), result, metrics.drift[target])
        if metrics.training:
            panels = add_row(1, 2) if index else add_row(1, 1, 1)
            _draw_inputs(panels[0], panels[1], metrics.inputs[target], labels)
            if not index:
                _draw_learning_curve(panels[2], metrics.training.learning_curve)
    return figure, labels.replaced


def draw_stored_figure(png: bytes) -> Figure:
    """Return a figure that shows the image `png`, pixel for pixel."""
    figure = Figure()
    figure.figimage(imread(io.BytesIO(png)), resize=True)
    return figure
