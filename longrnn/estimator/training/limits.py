"""The range of each target, which the user sets or its training values imply."""

import numpy as np

from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks import Limits
from longrnn.estimator.blocks.fitted_model import BLEND
from longrnn.estimator.data.settings import IntervalConfig
from longrnn.estimator.training.problem import Problem

MAX_ZERO_DISTANCE = 0.5  # standard deviations from zero to the minimum of a nonnegative quantity


def infer_target_range(
    y_true: np.ndarray, config: IntervalConfig, target: str
) -> tuple[float | None, float | None]:
    """Return the limits that `config` sets for `target`, or else those of its training values.

    A quantity that is never negative, is right-skewed and comes near zero has a minimum of zero.
    NaN in `y_true` is ignored. Raises InputError if the minimum is not below the maximum.
    """
    values = y_true[~np.isnan(y_true)]
    deviation = values.std()
    is_nonnegative = (
        0 <= values.min() < MAX_ZERO_DISTANCE * deviation
        and np.mean(((values - values.mean()) / deviation) ** 3) > 0
    )
    minimum = config.min.get(target, config.min.get("", 0.0 if is_nonnegative else None))
    maximum = config.max.get(target, config.max.get(""))
    if minimum is not None and maximum is not None and minimum >= maximum:
        raise InputError(
            f"{format_option('min')} must be below {format_option('max')}; "
            f"for {target!r} they are {minimum:g} and {maximum:g}"
        )
    return minimum, maximum


def infer_limits(problem: Problem, config: IntervalConfig) -> Limits:
    """Return the targets' limits, and note each. Raises InputError, so call it before training."""
    minima, maxima, add_note = [], [], problem.log.add_training_note
    for target, values in zip(
        problem.table.schema.targets, problem.training_targets.T, strict=True
    ):
        minimum, maximum = infer_target_range(values, config, target)
        minima.append(minimum)
        maxima.append(maximum)
        subject = f"Predictions and bounds of {target} stay at or"
        if minimum is not None:
            reason = (
                ": it is never negative, is right-skewed and comes near zero; "
                f"{format_option('min', 'none')} lifts the limit"
            )
            is_set = config.min.keys() & {"", target}
            add_note(f"{subject} above {minimum:g}{'' if is_set else reason}.")
        if maximum is not None:
            add_note(f"{subject} below {maximum:g}.")
    return Limits(inputs=(BLEND,), minima=minima, maxima=maxima)
