"""Scores in words and tables, for the terminal and for the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.estimator.reporting.drift import format_drift
from longrnn.estimator.reporting.metrics import (
    ErrorScores,
    Metric,
    Metrics,
    Scores,
    SeriesScores,
    SplitScores,
    TargetScores,
)
from longrnn.estimator.reporting.scorer import NAIVE_MODELS
from longrnn.text import format_number, format_terminal_table

SPLIT_TITLES = {"held_out": "Held-out scores", "test": "Test scores"}
MODELS = {
    "blend": "blend",
    "lstm": "LSTM",
    "linear": "linear model",
    "autoregression": "autoregression",
    "simulation": "corrected simulation",
    "training_mean": "training mean",
    "last_value": "last value",
    "seasonal_naive": "seasonal naive",
}
LEAD_TABLE_MODELS = ("blend", "lstm", "linear", "simulation", "last_value", "seasonal_naive")
LSTM_MODELS = ("blend", "lstm", "simulation")  # which are no baselines
MAX_TABLE_LEADS = 10  # metrics.json has them all
MIN_MISS_RATIO, MAX_MISS_RATIO = 0.2, 2.0  # of the values outside an interval, to those expected
TIE_TOLERANCE = 0.02  # a smaller difference in RMSE is within the variation between seeds

COLUMN_TITLES = {"count": "values", "naive_rmse": "naive RMSE", "coverage": "covered"}
COLUMN_TITLES |= {key: key.upper() for key in ("rmse", "mae", "mase", "nse", "kge")}
CELL_FORMATS: dict[str, Any] = {"count": "{:,}".format, "coverage": "{:.1%}".format}

type TextTable = list[dict[str, object]]  # each row's cells, by the title of their column


def select_cells(scores: Metric, *keys: str) -> dict[str, object]:
    """Return the fields `keys` of `scores` as cells of a `TextTable`."""
    return {
        COLUMN_TITLES.get(key, key): CELL_FORMATS.get(key, format_number)(getattr(scores, key))
        for key in keys
    }


def format_level(level: float) -> str:
    """Format a nominal coverage with all its digits: 0.975 is "97.5%"."""
    return f"{100 * level:g}%"


def format_extent(target: str, result: TargetScores) -> str:
    return (
        f"{target}: {result.count:,} values from {result.first} to {result.last}; "
        f"the {format_level(result.level)} interval covers {result.coverage:.1%}."
    )


def compute_skill(result: Scores) -> float:
    """Return 1 − the blend's RMSE over that of the best naive prediction, or NaN."""
    naive_rmse = min((v.rmse for k, v in result.scores.items() if k in NAIVE_MODELS), default=0)
    return 1 - result.scores["blend"].rmse / naive_rmse if naive_rmse else np.nan


def generate_score_tables(result: TargetScores) -> Iterator[TextTable]:
    """Yield the scores by model, by lead if there are several, and by quantile if there are any."""
    keys = "rmse", "mae", "mase", "nse", "kge", "bias"
    yield [{"model": MODELS[name]} | select_cells(s, *keys) for name, s in result.scores.items()]
    if len(leads := result.leads) > 1:
        if len(leads) > MAX_TABLE_LEADS:
            numbers = np.unique(np.geomspace(1, len(leads), MAX_TABLE_LEADS).round().astype(int))
            leads = [leads[number - 1] for number in numbers]
        names = [name for name in LEAD_TABLE_MODELS if name in result.scores]
        yield [
            {"RMSE at lead": getattr(row, "lead", "all")}
            | {MODELS[name]: row.scores[name].rmse for name in names}
            | {"skill": None if np.isnan(skill := compute_skill(row)) else f"{skill:.0%}"}
            | select_cells(row, "coverage")
            for row in (*leads, result)
        ]
    if result.quantiles:
        yield [
            {"quantile": str(q.quantile), "pinball loss": q.pinball}
            | {"observed below": f"{q.share_below:.1%}"}
            for q in result.quantiles
        ]


def format_comparison(scores: dict[str, ErrorScores], by_mase: bool = False) -> str:
    """Compare the saved model with its closest baseline, in up to two sentences."""
    nse, sentences = scores["blend"].nse, []
    if nse is not None and nse <= 0:
        sentences.append("Do not rely on this model: a constant fits these rows better (NSE < 0).")
    metric = "mase" if by_mase and scores["blend"].mase is not None else "rmse"
    error = getattr(scores["blend"], metric)
    if errors := {k: getattr(each, metric) for k, each in scores.items() if k not in LSTM_MODELS}:
        best = min(errors, key=errors.__getitem__)
        figures = f"{metric.upper()} {format_number(error)} against {format_number(errors[best])}"
        against = f"the {MODELS[best]} ({figures})"
        if error > (1 + TIE_TOLERANCE) * errors[best]:
            sentences.append(f"The blend loses to {against}.")
        elif error >= (1 - TIE_TOLERANCE) * errors[best]:
            sentences.append(f"The blend does about as well as {against}.")
        else:
            sentences.append(f"The blend has a lower error than the closest baseline, {against}.")
    return " ".join(sentences)


def _format_losing_series(series: list[SeriesScores]) -> str:
    limit = 1 + TIE_TOLERANCE
    losing = [s for s in series if s.naive_rmse is not None and s.rmse > limit * s.naive_rmse]
    counts = f"{len(losing):,} of {len(series):,}"
    text = f"The blend loses to the best naive prediction in {counts} series"
    if not losing:
        return f"{text}."
    worst = min(losing, key=lambda each: (each.naive_rmse or 0) / each.rmse)
    figures = f"RMSE {format_number(worst.rmse)} against {format_number(worst.naive_rmse)}"
    return f"{text}, most in {worst.series!r} ({figures})."


def _format_coverage_warning(result: TargetScores) -> str:
    """Describe an interval that misses twice as often as it should, or a fifth as often."""

    def count_misses(scores: Scores | SeriesScores) -> tuple[float, float]:
        # The leads of neighboring origins err together, so they count as one value.
        count = scores.count / len(result.leads)
        return count * (1 - scores.coverage), count * (1 - result.level)

    def is_narrow(scores: Scores | SeriesScores) -> bool:
        misses, expected = count_misses(scores)
        return misses > max(MAX_MISS_RATIO * expected, expected + 2 * expected**0.5)

    subject = f"The {format_level(result.level)} interval is"
    misses, expected = count_misses(result)
    if is_narrow(result):
        return f"{subject} too narrow: it covers only {result.coverage:.1%}."
    if narrow := list(filter(is_narrow, result.series)):
        worst = min(narrow, key=lambda each: each.coverage)
        return (
            f"{subject} too narrow in {len(narrow):,} of {len(result.series):,} series: "
            f"in {worst.series!r} it covers only {worst.coverage:.1%}."
        )
    if misses < min(MIN_MISS_RATIO * expected, expected - 2 * expected**0.5):
        return f"{subject} wider than needed: it covers {result.coverage:.1%}."
    return ""


def format_verdict(result: TargetScores) -> str:
    """Judge the blend against its baselines, in each series, and by its coverage.

    Several series are compared by MASE, since the largest of them would decide an RMSE.
    """
    sentences = [format_comparison(result.scores, by_mase=bool(result.series))]
    if result.series:
        sentences.append(_format_losing_series(result.series))
    return " ".join(filter(None, [*sentences, _format_coverage_warning(result)]))


def format_blend_lines(metrics: Metrics) -> list[str]:
    """Describe the weights of each target's blend, as the mean over leads."""
    if not (training := metrics.training):
        return []
    lines = []
    for target, by_lead in training.weights_by_lead.items():
        weights = {name: float(np.mean(values)) for name, values in by_lead.items()}
        network, share = weights.pop("network"), training.lstm_weight[target]
        weights = {"lstm": network * share, "linear": network * (1 - share)} | weights
        shares = ", ".join(f"{w:.0%} {MODELS[name]}" for name, w in weights.items() if w >= 0.005)
        lines.append(f"The saved model of {target} is the blend, weighted out of fold: {shares}.")
    return lines


def list_caveats(split: SplitScores) -> list[str]:
    """Return what a reader must know about the scores of `split`."""
    if not split.targets:
        return ["There is no score: no target is observed at any lead after an origin."]
    if not split.known:
        return []
    return [
        f"The known inputs ({', '.join(split.known)}) were observed values, not forecasts of "
        "them, so real skill will be lower."
    ]


def format_drift_lines(metrics: Metrics) -> list[str]:
    scores = metrics.test.targets if metrics.test else {}
    return [format_drift(target, drift, scores[target]) for target, drift in metrics.drift.items()]


def format_score_lines(metrics: Metrics) -> list[str]:
    """Format the blend, the scores of each split and any drift, for the terminal."""
    lines = format_blend_lines(metrics)
    for key, split in metrics.splits.items():
        lines += ["", f"{SPLIT_TITLES[key]}, on {split.rows}.", *list_caveats(split)]
        for target, result in split.targets.items():
            lines.append(format_extent(target, result))
            for table in generate_score_tables(result):
                text = format_terminal_table(list(table[0]), [list(row.values()) for row in table])
                lines += ["  " + line for line in text.splitlines()]
            lines += filter(None, [format_verdict(result)])
    return lines + format_drift_lines(metrics)
