"""The state strategy: the `train` keys that concern state, resolved into one value."""

from enum import StrEnum
from typing import NamedTuple

from longrnn.core.batch_plan import BatchPlan
from longrnn.errors import InputError


class StrategyError(InputError):
    """Settings that name no one state strategy, or one that the engine or the cell lacks."""


class ChunkOrder(StrEnum):
    """Where in their series the chunks of a batch are."""

    LOCK_STEP = "lock_step"  # consecutive chunks, all at the same step
    STAGGERED = "staggered"  # consecutive chunks, each at another step
    OFFSETS = "offsets"  # random steps


class Carry(StrEnum):
    """What a chunk receives from the steps before it."""

    ZEROED = "zeroed"  # nothing
    BURN_IN = "burn_in"  # the state that `step_count` steps give from zero
    CARRIED = "carried"  # the state
    LEAKED = "leaked"  # the state, even from the previous series
    OVERLAP = "overlap"  # the state, and the gradient through `step_count` steps
    TRACES = "traces"  # the state, and the gradient along the cell's own path


class StateStrategy(NamedTuple):
    order: ChunkOrder
    carry: Carry
    step_count: int = 0  # of the burn-in or the overlap

    def apply_to_plan(self, plan: BatchPlan, max_length: int) -> BatchPlan:
        """Convert `plan`, which carries state through series of up to `max_length` steps."""
        match self.carry:
            case Carry.ZEROED | Carry.BURN_IN:
                return plan.with_burn_in(self.step_count)
            case Carry.CARRIED:
                return plan
            case Carry.LEAKED:
                return plan.without_reset()
            case Carry.OVERLAP:
                return plan.with_overlap(min(self.step_count, max_length - 1))
            case Carry.TRACES:
                return plan.with_traces()


def resolve_strategy(
    *,
    carry: bool,
    burn_in: int,
    overlap: int,
    traces: bool,
    reset: bool,
    offsets: bool,
    stagger: bool,
) -> StateStrategy:
    """Return the strategy of the `train` keys. Raises StrategyError, naming contradictory ones."""
    order = ChunkOrder.STAGGERED if stagger else ChunkOrder.LOCK_STEP
    order = ChunkOrder.OFFSETS if offsets else order
    if burn_in and carry:
        raise StrategyError(f"burn_in={burn_in} starts from zero state; set train.carry=false")
    extensions = {
        "traces=true": traces and Carry.TRACES,
        f"overlap={overlap}": overlap and Carry.OVERLAP,
        "reset=false": not reset and Carry.LEAKED,
    }
    chosen = [(key, value) for key, value in extensions.items() if isinstance(value, Carry)]
    if not chosen:
        uncarried = Carry.BURN_IN if burn_in else Carry.ZEROED
        return StateStrategy(order, Carry.CARRIED if carry else uncarried, burn_in)
    key, extension = chosen[0]
    if len(chosen) > 1:
        raise StrategyError(f"{key} and {chosen[1][0]} are different state strategies; set one")
    if offsets or not carry:
        raise StrategyError(
            f"{key} needs train.carry=true and train.offsets=false, "
            "so that each chunk continues the state of the one before"
        )
    if stagger and not reset:
        raise StrategyError("reset=false needs train.stagger=false")
    return StateStrategy(order, extension, overlap)
