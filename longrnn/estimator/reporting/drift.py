"""Whether a model's latest errors have drifted far enough from its held-out ones to fit again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from longrnn.estimator.reporting.metrics import Drift, PeriodScores, TargetScores

RECENT_SHARE = 0.25  # of the periods
MIN_VALUES = 20  # for each lead, in the periods that are judged
MAX_RMSE_RATIO = 1.5
# A flood raises the RMSE of a sound model too, but its interval then widens with the prediction.
COVERAGE_TOLERANCE = 0.05  # below the level, beyond which a higher RMSE counts
MAX_COVERAGE_LOSS = 0.2  # below the level


def assess_drift(scores: TargetScores, held_out: dict[str, Any]) -> Drift:
    """Judge the latest periods of `scores` by one target's entry in a stored metrics.json."""
    saved = held_out["scores"].get("blend") or held_out["scores"]["lstm"]
    rmse, periods = saved["rmse"], scores.residuals_by_period
    start = len(periods) - max(1, round(RECENT_SHARE * len(periods)))
    min_count = MIN_VALUES * len(scores.leads)
    while start and sum(period.count for period in periods[start:]) < min_count:
        start -= 1
    # Autocorrelated errors can leave the interval for months and return, which is no drift.
    has_recovered = periods[-1].coverage >= scores.level - COVERAGE_TOLERANCE
    is_judged = scores.count >= min_count and not has_recovered
    reasons = _list_reasons(periods[start:], rmse, scores.level) if is_judged else []
    # The drift began with the first of the consecutive periods that show it.
    has_drifted = [bool(_list_reasons([period], rmse, scores.level)) for period in periods]
    start = next((k for k in range(start, len(periods)) if has_drifted[k]), start)
    while start and has_drifted[start - 1]:
        start -= 1
    return Drift(
        rmse=rmse,
        bias=saved.get("bias", 0.0),
        coverage=held_out["coverage"],
        needs_refit=bool(reasons),
        since=periods[start].first if reasons else None,
        reasons=reasons,
    )


def _list_reasons(periods: Sequence[PeriodScores], held_out_rmse: float, level: float) -> list[str]:
    values, counts = [(p.rmse**2, p.bias, p.coverage) for p in periods], [p.count for p in periods]
    (mse, bias, coverage), reasons = np.average(values, axis=0, weights=counts), []
    if coverage < level - COVERAGE_TOLERANCE:
        if mse**0.5 > MAX_RMSE_RATIO * held_out_rmse:
            reasons.append(f"the RMSE is {mse**0.5:.3g}, against {held_out_rmse:.3g} held out")
        if abs(bias) > held_out_rmse:
            reasons.append(f"the bias of {bias:.3g} exceeds the held-out RMSE")
    if reasons or coverage < level - MAX_COVERAGE_LOSS:
        reasons.append(f"the interval covers {coverage:.0%}")
    return reasons


def format_drift(target: str, drift: Drift, scores: TargetScores) -> str:
    """Give the verdict on `target`."""
    if drift.needs_refit:
        reasons = "; ".join(drift.reasons)
        return f"Fit again: {target} has drifted since {drift.since}. Lately, {reasons}."
    if scores.count < MIN_VALUES * len(scores.leads):
        return f"Too few values of {target} to judge drift, which takes {MIN_VALUES} at each lead."
    return f"No need to fit again: the latest errors of {target} are near the held-out ones."
