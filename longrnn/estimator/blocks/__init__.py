"""The blocks of a model. Each owns its arrays and its state.

A block's module is imported here, which registers its class for `Graph` to load.
"""

from longrnn.estimator.blocks.by_series import BySeries, SeriesConstants
from longrnn.estimator.blocks.columns import Ages, Columns, DayPeriods, LastObservation
from longrnn.estimator.blocks.encoder import Encoder
from longrnn.estimator.blocks.ensemble import Ensemble
from longrnn.estimator.blocks.graph import Graph, Lookahead
from longrnn.estimator.blocks.linear.linear_filter import LinearFilter
from longrnn.estimator.blocks.linear.regression import Regression, Slopes, Window
from longrnn.estimator.blocks.scales import ErrorScale, Standardizer
from longrnn.estimator.blocks.weighted_sum import Limits, Product, Term, WeightedSum

__all__ = [
    "Ages",
    "BySeries",
    "Columns",
    "DayPeriods",
    "Encoder",
    "Ensemble",
    "ErrorScale",
    "Graph",
    "LastObservation",
    "Limits",
    "LinearFilter",
    "Lookahead",
    "Product",
    "Regression",
    "SeriesConstants",
    "Slopes",
    "Standardizer",
    "Term",
    "WeightedSum",
    "Window",
]
