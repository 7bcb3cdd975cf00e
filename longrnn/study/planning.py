"""The batch plans and the update count of an experiment."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat

import numpy as np

from longrnn.core.batch_plan import BatchPlan, build_training_plan
from longrnn.core.chunk_sampler import ChunkSampler
from longrnn.core.limits import check_training_size
from longrnn.core.sequences import RaggedSequences, ceil_divide
from longrnn.core.staggered_sampler import StaggeredSampler
from longrnn.core.training_loop import Engine
from longrnn.study.config import LstmExperiment
from longrnn.study.strategy import ChunkOrder

MAX_STORED_STATES = 100_000  # larger training sets store a state every few steps


def count_updates(config: LstmExperiment, updates_per_epoch: int) -> int:
    """Return the updates of a whole run."""
    return config.train.updates or config.train.epochs * updates_per_epoch


def check_plan_size(config: LstmExperiment, lengths: np.ndarray) -> None:
    """Raise InputError if training on series of `lengths` exceeds the limits. Builds no plan."""
    train, max_length = config.train, int(lengths.max())
    cut = min(train.cut or max_length, max_length)
    if train.stagger:
        sampler = StaggeredSampler(lengths, train.batch_size, cut)
        batch_size, updates_per_epoch = sampler.batch_size, sampler.updates_per_epoch
    else:
        batch_size = min(train.batch_size, len(lengths))
        group_lengths = np.maximum.reduceat(lengths, np.arange(0, len(lengths), batch_size))
        updates_per_epoch = int(ceil_divide(group_lengths, cut).sum())
    step_count = min(cut + train.strategy.step_count, max_length)
    update_count = count_updates(config, updates_per_epoch)
    check_training_size(batch_size, step_count, config.model.units, update_count)


def build_plan(config: LstmExperiment, lengths: np.ndarray | None = None) -> BatchPlan:
    """Plan the first epoch on series of `lengths`, by default N of T steps, before any shuffle.

    With `train.offsets`, an epoch has as many updates and chunks, but at random offsets.
    A user's settings must pass `check_plan_size` first.
    """
    train = config.train
    lengths = np.full(config.data.N, config.data.T) if lengths is None else lengths
    if train.stagger:
        plan = next(StaggeredSampler(lengths, train.batch_size, train.cut).generate_epochs())
    else:
        plan = build_training_plan(lengths, train.batch_size, train.cut)
    return train.strategy.apply_to_plan(plan, int(lengths.max()))


def build_chunked_plan(config: LstmExperiment, lengths: np.ndarray) -> BatchPlan:
    """Plan one pass over series of `lengths`, each chunk from zero state before its burn-in."""
    plan = build_training_plan(lengths, config.train.batch_size, config.train.cut)
    return plan.with_burn_in(config.train.burn_in)


def generate_shuffled_plans(
    config: LstmExperiment, plan: BatchPlan, rng: np.random.Generator, lengths: np.ndarray
) -> Iterator[BatchPlan]:
    """Yield the lock-step `plan` without end, its series reordered if `train.shuffle` is set."""
    if not config.train.shuffle:
        yield from repeat(plan)
    has_equal_lengths = not np.ptp(lengths)
    while True:
        order = rng.permutation(len(lengths))
        if has_equal_lengths:
            yield plan.reorder_series(order)
        else:
            carried = build_training_plan(lengths, plan.batch_size, plan.cut, order)
            yield config.train.strategy.apply_to_plan(carried, int(lengths.max()))


def generate_epoch_plans(
    config: LstmExperiment,
    plan: BatchPlan,
    rng: np.random.Generator,
    engine: Engine,
    data: RaggedSequences,
) -> Iterator[BatchPlan]:
    """Return the plans of all epochs on `data`, of the size of `plan`, for `engine` to follow."""
    strategy, lengths = config.train.strategy, data.lengths
    apply_strategy = partial(strategy.apply_to_plan, max_length=int(lengths.max()))
    match strategy.order:
        case ChunkOrder.LOCK_STEP:
            return generate_shuffled_plans(config, plan, rng, lengths)
        case ChunkOrder.STAGGERED:
            return StaggeredSampler(lengths, plan.batch_size, plan.cut).generate_plans(
                engine, data, rng if config.train.shuffle else None, apply_strategy
            )
        case ChunkOrder.OFFSETS:
            # Offsets ignore where the targets are, so an update has as many as one of `plan`.
            stride = min(plan.cut, ceil_divide(len(data.x), MAX_STORED_STATES))
            sampler = ChunkSampler(data.offsets, lengths, plan.batch_size, plan.cut, stride)
            rows = np.arange(len(data.x))
            return map(
                apply_strategy, sampler.generate_plans(engine, data, rng, rows, plan.update_count)
            )
