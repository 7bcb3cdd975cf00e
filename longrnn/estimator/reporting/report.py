"""The documents of a model or a backtest: its metrics, and a report with a figure."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from longrnn.estimator.data.notes import Note, Topic
from longrnn.estimator.reporting import summary
from longrnn.estimator.reporting.metrics import Drift, InputEffect, Metrics, TargetScores, Trial
from longrnn.estimator.reporting.scorer import Excerpt
from longrnn.estimator.reporting.sensitivity import MEMORY_SHARE
from longrnn.estimator.reporting.summary import TextTable, select_cells
from longrnn.text import escape_markdown, format_markdown_table, format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS = 20  # of series or inputs; metrics.json has them all
EXPLAINED_COMPONENTS = {
    "network": "the network that reads the history",
    "simulation": "the simulation from the known inputs",
}


class Report(NamedTuple):
    """Its figure is drawn on demand, since importing matplotlib is slow."""

    title: str
    metrics: Metrics
    notes: list[Note]
    excerpts: dict[str, Excerpt]  # of the last split, by target
    header: dict[str, Any] | None = None  # the first keys of metrics.json

    def to_json(self) -> dict[str, Any]:
        return (self.header or {}) | self.metrics.to_json()

    def draw_figure(self) -> Figure:
        from longrnn.estimator.reporting.figure import draw_figure

        return draw_figure(self.metrics, self.excerpts)[0]

    def render_documents(self) -> dict[str, bytes]:
        """Return metrics.json, report.md and report.png, by file name."""
        from longrnn.estimator.reporting.figure import draw_figure
        from longrnn.plotting import render_png

        figure, labels = draw_figure(self.metrics, self.excerpts)
        paragraphs = [f"# {self.title}", *_generate_paragraphs(self.metrics, labels)]
        for topic in Topic:
            if texts := [note.text for note in self.notes if note.topic is topic]:
                paragraphs += [f"## {topic.value}", _format_list(texts)]
        files = {
            "metrics.json": json.dumps(self.to_json(), indent=2, ensure_ascii=False),
            "report.md": "\n\n".join(paragraphs),
        }
        return {k: f"{v}\n".encode() for k, v in files.items()} | {"report.png": render_png(figure)}


def _generate_paragraphs(metrics: Metrics, labels: dict[str, str]) -> Iterator[str]:
    splits = list(reversed(metrics.splits.items()))
    yield from (f"**{escape_markdown(line)}**" for line in summary.format_drift_lines(metrics))
    yield from map(escape_markdown, summary.format_blend_lines(metrics))
    yield from map(escape_markdown, summary.list_caveats(splits[0][1]))
    if not metrics.test:
        yield "There is no test score: hold rows out with `--test-from` to get one."
    yield "![Predictions, their errors and the coverage of their intervals](report.png)"
    if labels:
        yield _format_list(f"In the figure, {label} is {name}" for name, label in labels.items())
    for key, split in splits:
        yield from (f"## {summary.SPLIT_TITLES[key]}", escape_markdown(f"On {split.rows}."))
        for target, result in split.targets.items():
            yield from _generate_scores(target, result, metrics.drift.get(target))
    if training := metrics.training:
        is_partial = any(len(weights) > 1 for weights in training.weights_by_lead.values())
        component = training.explained_component if is_partial else None
        yield from _generate_inputs(metrics.inputs, component)
        if training.trials:
            yield from _generate_trials(training.trials)


def _format_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def _format_table(table: TextTable) -> str:
    rows = [[escape_markdown(format_number(cell)) for cell in row.values()] for row in table]
    return format_markdown_table(list(map(escape_markdown, table[0])), rows)


def _generate_scores(target: str, result: TargetScores, drift: Drift | None) -> Iterator[str]:
    yield escape_markdown(f"Target {summary.format_extent(target, result)}")
    yield from map(_format_table, summary.generate_score_tables(result))
    if len(result.leads) > 1:
        yield (
            "Skill is 1 − the RMSE over that of the best naive forecast at the same lead: the last "
            "value, the seasonal naive forecast or the training mean."
        )
    if verdict := summary.format_verdict(result):
        yield f"**{escape_markdown(verdict)}**"
    if drift:
        keys = "rmse", "bias", "coverage"
        table = [{"period": "held out", "values": None} | select_cells(drift, *keys)]
        for period in result.residuals_by_period:
            name = f"{period.first} to {period.last}"
            table.append({"period": name} | select_cells(period, "count", *keys))
        yield from ("Over time:", _format_table(table))
    table = [
        {"percentile": "{:.0%} to {:.0%}".format(*level.quantiles)}
        | {"predictions": " to ".join(map(format_number, level.predictions))}
        | select_cells(level, "count", "coverage")
        | {"width": level.mean_width}
        for level in result.coverage_by_level
    ]
    yield from ("The interval, by level:", _format_table(table))
    if worst := sorted(result.series, key=lambda scores: -scores.rmse)[:MAX_TABLE_ROWS]:
        columns = "series", "count", "rmse", "naive_rmse", "mae", "nse", "bias", "coverage"
        yield f"{len(worst)} of {len(result.series):,} series, from the highest RMSE down:"
        yield _format_table([select_cells(scores, *columns) for scores in worst])


def _describe_effect(target: str, effect: InputEffect) -> dict[str, object]:
    """Return a row of a `TextTable`. An input without a pulse response has empty cells."""
    row: dict[str, Any]
    row = {f"input for {target}": effect.input, "importance": f"{effect.importance:+,.1%}"}
    if not (response := effect.response):
        return row | dict.fromkeys(["pulse", "peak", "at step", "memory"])
    peak, memory = max(response, key=abs), effect.memory or f"about {len(response):,} or more"
    step = response.index(peak)
    return row | {"pulse": effect.pulse, "peak": peak, "at step": step, "memory": memory}


def _generate_inputs(inputs: dict[str, list[InputEffect]], component: str | None) -> Iterator[str]:
    yield "## Inputs"
    yield (
        "Importance is the rise in out-of-fold RMSE when an input is held at its training mean. "
        "A pulse adds one standard deviation to an input for one step, and the memory is the "
        f"number of steps in which {MEMORY_SHARE:.0%} of the response arrives. Both describe the "
        "model: among correlated inputs, they do not identify the cause."
    )
    if component:
        yield f"They cover one part of the forecast: {EXPLAINED_COMPONENTS[component]}."
    for target, effects in inputs.items():
        yield _format_table([_describe_effect(target, each) for each in effects[:MAX_TABLE_ROWS]])


def _generate_trials(trials: list[Trial]) -> Iterator[str]:
    yield "## The search"
    yield (
        "Each trial trains one member for each listed fold. Its RMSE is the geometric mean over "
        "those folds, relative to the target's scale, so compare trials on the same folds."
    )
    yield format_markdown_table(
        ["recipe", "updates", "folds", "held-out RMSE"],
        [[t.recipe, f"{t.updates:,}", ", ".join(map(str, t.folds)), t.scaled_rmse] for t in trials],
    )
