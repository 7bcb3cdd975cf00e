"""The one scorer: it reads `Predictions`, intervals included, lead by lead."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from longrnn.estimator.data.predictions import FIRST_QUANTILE, HIGH, LOW, PREDICTION, Predictions
from longrnn.estimator.reporting import metrics
from longrnn.estimator.reporting.error_sums import (
    GroupSums,
    compute_error_scores,
    compute_error_sums,
    compute_variance,
)
from longrnn.estimator.training.problem import LeadValues

NAIVE_MODELS = ("last_value", "seasonal_naive", "training_mean")
LEVEL_QUANTILES = (0.0, 0.25, 0.5, 0.75, 0.95, 1.0)  # of the prediction, for coverage by level
MAX_PERIODS = 20  # for residuals over time
MIN_PERIOD_ROWS = 10
CHUNK_ROWS = 250_000
MAX_SORTED_VALUES = 4_000_000  # of more, a sample sets the bounds of the periods and levels
MAX_EXCERPT_VALUES = 2000
MAX_EXCERPT_FORECASTS = 40  # of several leads each


class Excerpt(NamedTuple):
    """The last scored values of one target, to draw. No two forecasts in it overlap."""

    series: np.ndarray
    time: np.ndarray
    y_true: np.ndarray
    y_pred: np.ndarray
    low: np.ndarray
    high: np.ndarray


# By target name, without the targets that have no observation to score.
type ScoredTargets = tuple[dict[str, metrics.TargetScores], dict[str, Excerpt]]


def score_predictions(
    predictions: Predictions,
    rows: np.ndarray,
    targets: np.ndarray,
    baselines: Mapping[str, LeadValues],
    level: float,
    naive_errors: np.ndarray,
) -> ScoredTargets:
    """Score `predictions` and `baselines`, from the origins `rows`, where `targets` are not NaN.

    `naive_errors`, (series, targets), are the denominators of the MASE, where they are positive.
    """
    scorers, names = {}, predictions.schema.targets
    for target, observed in enumerate(np.ascontiguousarray(targets.T)):
        is_missing = np.isnan(observed)
        is_scored = np.arange(len(predictions.leads)) < predictions.lead_counts[:, None]
        for index, lead in enumerate(predictions.leads):
            is_scored[:, index] &= ~is_missing.take(rows + lead, mode="clip")
        if is_scored.any():
            arrays = rows, observed, is_scored, naive_errors[:, target]
            scorers[target] = _TargetScorer(predictions, target, *arrays)
    for index in range(len(predictions.leads)):
        by_name = {name: get_lead(index) for name, get_lead in baselines.items()}
        for target, scorer in scorers.items():
            scorer.add_lead(index, {name: values[:, target] for name, values in by_name.items()})
    return (
        {names[target]: scorer.build_scores(level) for target, scorer in scorers.items()},
        {names[target]: scorer.build_excerpt() for target, scorer in scorers.items()},
    )


def _find_thresholds(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the values at which groups begin that hold the cumulative `shares`. Sorts `values`."""
    values.sort()
    return values[(shares * len(values) + 1e-9).astype(np.int64)]


class _TargetScorer:
    """Accumulates the sums of one target. `is_scored` is (origins, leads)."""

    def __init__(
        self,
        predictions: Predictions,
        target: int,
        rows: np.ndarray,
        observed: np.ndarray,
        is_scored: np.ndarray,
        naive_errors: np.ndarray,
    ) -> None:
        self._predictions, self._values = predictions, predictions.values[:, :, target]
        self._rows, self._observed, self._is_scored = rows, observed, is_scored
        self._factors = 1 / np.where(naive_errors > 0, naive_errors, np.inf)
        self._lead_sums: dict[int, dict[str, Any]] = {}

        # Moments about an observation keep their precision: one for all, and one for each series.
        self._origins = np.flatnonzero(is_scored.any(axis=1))
        samples = observed[(rows + predictions.leads[is_scored.argmax(axis=1)])[self._origins]]
        self._center, self._centers = float(samples[len(samples) // 2]), np.zeros(len(naive_errors))
        self._centers[predictions.series_indices[self._origins]] = samples

        period_count = int(np.clip(is_scored.sum(axis=0).max() // MIN_PERIOD_ROWS, 1, MAX_PERIODS))
        shares, y_pred = np.arange(1, period_count) / period_count, self._values[..., PREDICTION]
        sample = self._origins[:: 1 + len(self._origins) * y_pred.shape[1] // MAX_SORTED_VALUES]
        times, levels = (each[sample][is_scored[sample]] for each in (predictions.times, y_pred))
        self._period_starts = _find_thresholds(times, shares)
        self._level_starts = _find_thresholds(levels, np.array(LEVEL_QUANTILES[1:-1]))
        self._periods = GroupSums(period_count, predictions.times.dtype)
        self._levels = GroupSums(len(LEVEL_QUANTILES) - 1, y_pred.dtype)
        self._series = GroupSums(len(predictions.series), y_pred.dtype)

    def add_lead(self, index: int, baselines: dict[str, np.ndarray]) -> None:
        """Add the lead at `index`. Each of `baselines` is (origins,)."""
        origins = np.flatnonzero(self._is_scored[:, index])
        for start in range(0, len(origins), CHUNK_ROWS):
            self._add_origins(index, origins[start : start + CHUNK_ROWS], baselines)

    def _add_origins(
        self, index: int, origins: np.ndarray, baselines: dict[str, np.ndarray]
    ) -> None:
        predictions, values = self._predictions, self._values[origins, index].T.copy()
        y_pred, low, high = values[PREDICTION], values[LOW], values[HIGH]
        y_true = self._observed[self._rows[origins] + predictions.leads[index]]
        models = {"blend": y_pred} | {name: each[origins] for name, each in baselines.items()}
        series, errors = predictions.series_indices[origins], y_pred - y_true
        factors, excess = self._factors[series], y_true - values[FIRST_QUANTILE:]
        terms = {"rmse": errors**2, "mae": np.abs(errors), "bias": errors}
        terms["coverage"] = ((low <= y_true) & (y_true <= high)) * 1.0
        sums: dict[str, Any] = {
            "count": len(origins),
            "covered": terms["coverage"].sum(),
            "pinball": np.sum(excess * (np.c_[list(predictions.quantiles)] - (excess < 0)), axis=1),
            "below": np.sum(1 - np.sign(excess), axis=1) / 2,
        }
        for name, each in models.items():
            sums[name] = compute_error_sums(each, y_true, self._center, factors)
        previous = self._lead_sums.get(index, {})
        self._lead_sums[index] = {key: previous.get(key, 0) + each for key, each in sums.items()}

        times = predictions.times[origins, index]
        self._periods.add_terms(self._period_starts.searchsorted(times, "right"), times, terms)
        levels = self._level_starts.searchsorted(y_pred, "right")
        self._levels.add_terms(levels, y_pred, terms | {"mean_width": high - low})
        if len(predictions.series) > 1:
            centered = y_true - self._centers[series]
            naive = {f"{k}_rmse": (models[k] - y_true) ** 2 for k in NAIVE_MODELS if k in models}
            moments = {"observed": centered, "observed_square": centered**2}
            self._series.add_terms(series, y_true, terms | naive | moments)

    def build_scores(self, level: float) -> metrics.TargetScores:
        by_lead, format_time = self._lead_sums, self._predictions.schema.time_index.format_time
        keys = next(iter(by_lead.values()))
        totals: dict[str, Any] = {k: sum(sums[k] for sums in by_lead.values()) for k in keys}
        periods = []
        for group, fields in self._periods.generate_scores():
            times = self._periods.minima[group], self._periods.maxima[group]
            first, last = map(format_time, times)
            periods.append(metrics.PeriodScores(first=first, last=last, **fields))
        scores = metrics.TargetScores(
            **self._summarize_sums(**totals),
            first=periods[0].first,
            last=periods[-1].last,
            level=level,
            leads=[
                metrics.LeadScores(lead=self._predictions.leads[k], **self._summarize_sums(**sums))
                for k, sums in by_lead.items()
            ],
            coverage_by_level=list(self._generate_levels()),
            residuals_by_period=periods,
        )
        if series := list(self._generate_series()):
            scores.series = series
        return scores

    def build_excerpt(self) -> Excerpt:
        predictions, lead_count = self._predictions, len(self._predictions.leads)
        count = max(1, MAX_EXCERPT_VALUES // lead_count)
        count = min(count, MAX_EXCERPT_FORECASTS) if lead_count > 1 else count
        drawn = self._origins[::-lead_count][:count][::-1]
        indices, leads = np.nonzero(self._is_scored[drawn])
        origins, times = drawn[indices], predictions.times[drawn[indices], leads]
        return Excerpt(
            predictions.series_indices[origins],
            times.astype("M8[us]") if predictions.schema.time_index.kind == "dates" else times,
            self._observed[self._rows[origins] + predictions.leads[leads]],
            *self._values[origins, leads, :FIRST_QUANTILE].T,
        )

    def _summarize_sums(
        self, count: int, covered: float, pinball: Any, below: Any, **error_sums: np.ndarray
    ) -> dict[str, Any]:
        """Return the fields of `Scores`."""
        scores = {name: compute_error_scores(s, self._center) for name, s in error_sums.items()}
        fields = {"count": count, "coverage": covered / count, "scores": scores}
        quantiles = [
            metrics.QuantileScores(quantile=quantile, pinball=loss / count, share_below=n / count)
            for quantile, loss, n in zip(self._predictions.quantiles, pinball, below, strict=True)
        ]
        return fields | {"quantiles": quantiles} if quantiles else fields

    def _generate_levels(self) -> Iterator[metrics.LevelScores]:
        levels, start = self._levels, 0.0  # equal predictions share a group, so some are empty
        for group, fields in levels.generate_scores():
            end, extremes = LEVEL_QUANTILES[group + 1], (levels.minima[group], levels.maxima[group])
            yield metrics.LevelScores(quantiles=(start, end), predictions=extremes, **fields)
            start = end

    def _generate_series(self) -> Iterator[metrics.SeriesScores]:
        for group, fields in self._series.generate_scores():
            variance = compute_variance(fields.pop("observed"), fields.pop("observed_square"))
            naive_rmses = [fields.pop(key) for key in list(fields) if key.endswith("_rmse")]
            yield metrics.SeriesScores(
                series=self._predictions.series[group],
                mase=fields["mae"] * self._factors[group] if self._factors[group] else None,
                nse=1 - fields["rmse"] ** 2 / variance if variance else None,
                naive_rmse=min(naive_rmses, default=None),
                **fields,
            )
