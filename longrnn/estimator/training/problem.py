"""What every component of a blend is given, and what it returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks import Columns, Encoder, Term
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.blocks.fitted_model import FEATURES, INPUTS
from longrnn.estimator.data.features import InputFeature
from longrnn.estimator.data.folds import Folds
from longrnn.estimator.data.notes import NoteLog
from longrnn.estimator.data.settings import TrainingConfig
from longrnn.estimator.data.splits import shift_within_series
from longrnn.tables import Table

if TYPE_CHECKING:
    from longrnn.estimator.training.network.network import Network

# From the index of a lead to the values at that lead from every origin, (origins, targets).
# No array of all leads is needed, which would dominate the memory of a fit.
type LeadValues = Callable[[int], np.ndarray]

# The blocks of a `History`, beside LEVELS and SCALES. Each has a column for each target.
LAST_VALUES = "last_values"  # gaps filled
CHANGES = "changes"  # of those, from the row before
TARGETS = "targets"  # as the networks predict them: standardized if there are several series


class Encoding(NamedTuple):
    """The blocks that read and encode some features, and their output on the table."""

    prefix: str  # of the blocks' names
    encoder: Encoder
    x: np.ndarray  # (rows, encoded columns) float32
    sources: dict[str, Block]  # the blocks before the encoder, which reads the last

    @classmethod
    def from_features(
        cls,
        prefix: str,
        features: list[InputFeature],
        table: Table,
        smoothing: int,
        sources: dict[str, Block] | None = None,
    ) -> Encoding:
        """Targets come last in `features`, and add changes. Raises InputError if there is none.

        The last of `sources` must give the columns that `features` have in `table`.
        """
        if not features:
            raise InputError(
                "no input varies in the training rows; add a file of inputs, "
                f"or forecast from the target's own past with {format_option('horizon')}"
            )
        sources = sources or {prefix + INPUTS: Columns(features=features)}
        encoder = Encoder(
            inputs=(next(reversed(sources)),),
            features=features,
            smoothing=smoothing,
            has_changes=features[-1].kind == "target",
        )
        rows = Rows.from_table(table)
        raw = Columns(features=features).run_from_start(rows)
        return cls(prefix, encoder, encoder.run_from_start(rows, raw), sources)

    @property
    def name(self) -> str:
        return self.prefix + FEATURES

    @property
    def blocks(self) -> dict[str, Block]:
        return self.sources | {self.name: self.encoder}

    @property
    def target_columns(self) -> np.ndarray:
        """The columns of the past targets, gaps filled. There are none in a simulation."""
        return np.flatnonzero([feature.kind == "target" for feature in self.encoder.features])

    @property
    def change_columns(self) -> np.ndarray:
        """The columns of the past targets' changes."""
        return self.target_columns + 2 * len(self.encoder.features)

    @property
    def target_constants(self) -> np.ndarray:
        """The past targets' means, scales and change scales, (3, targets)."""
        return self.encoder.constants[:3, self.target_columns]

    def get_last_values(self, x: np.ndarray) -> np.ndarray:
        """Return the past targets that the encoded rows `x` hold, in their own units."""
        mean, scale, _ = self.target_constants
        return x[:, self.target_columns] * scale + mean

    def build_last_value_term(self, lead_count: int) -> tuple[Term, np.ndarray]:
        """Return the term and the bias of a `WeightedSum` that repeats `get_last_values`."""
        mean, scale, _ = np.tile(self.target_constants, lead_count)
        return Term(self.name, scale, np.tile(self.target_columns, lead_count)), mean


class History(NamedTuple):
    """The past targets of a forecast, in their own units. Arrays are (rows, targets)."""

    blocks: dict[str, Block]
    levels: np.ndarray
    scales: np.ndarray
    last_values: np.ndarray
    standardized_table: Table | None  # with several series, the table that the encoding reads


class Problem(NamedTuple):
    """Predict the targets of `table` at `leads` from each of its rows."""

    table: Table
    is_training: np.ndarray  # (rows,); a prefix of each series
    folds: Folds
    leads: np.ndarray
    known: list[str]  # the inputs whose future values the user supplies
    encoding: Encoding  # of all inputs and, in a forecast, the targets
    config: TrainingConfig
    workers: int | None
    log: NoteLog
    has_named_series: bool = False  # whether a later table can refer to the same series
    history: History | None = None
    season: int | None = None  # the steps after which the targets repeat best
    known_encoding: Encoding | None = None  # of the known inputs and the calendar, with origins
    # The weight that a component would get in a blend with those fitted before it.
    estimate_weight: Callable[[Component], float] = lambda _: 1.0

    def wrap_components(self, wrap: Callable[[Component], Component]) -> Problem:
        """Return the problem of a fitter whose result enters the blend through `wrap`."""
        return self._replace(estimate_weight=lambda inner: self.estimate_weight(wrap(inner)))

    @property
    def target_columns_by_lead(self) -> np.ndarray:
        """The target of each column of a prediction, (leads × targets,)."""
        return np.tile(np.arange(self.table.targets.shape[1]), len(self.leads))

    @property
    def training_lengths(self) -> np.ndarray:
        return np.add.reduceat(self.is_training, self.table.offsets[:-1], dtype=np.int64)

    @property
    def training_targets(self) -> np.ndarray:
        """The targets, (rows, targets), with NaN in the test rows."""
        return np.where(self.is_training[:, None], self.table.targets, np.nan)

    def shift_targets(self, lead: int) -> np.ndarray:
        """Return `training_targets` at `lead` steps after each row."""
        return shift_within_series(self.training_targets, self.table.offsets, lead, np.nan)


class Estimate(NamedTuple):
    """A block that predicts the targets, and its out-of-fold predictions of the training values."""

    block: str  # its columns are (leads × targets), or (targets) if all leads are equal
    get_lead: LeadValues


class Component(NamedTuple):
    blocks: dict[str, Block]
    candidates: dict[str, Estimate]  # for weights in the blend, by name
    baselines: dict[str, Estimate]  # to be scored beside the blend, by name
    is_naive: bool = False  # whether the blend must beat its candidates to replace them
    network: Network | None = None
    window: int = 1  # the rows of a series that it reads; with fewer, the first pads them


# Fits a component on the problem's folds, or returns None if it does not apply.
type ComponentFitter = Callable[[Problem], Component | None]
