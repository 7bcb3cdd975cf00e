"""A simulation from the known inputs, plus a forecast of its residuals from their recent past."""

from functools import partial

import numpy as np

from longrnn.estimator.blocks import Encoder, LinearFilter, Lookahead, Term, WeightedSum
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.data.features import InputFeature, fit_input_feature
from longrnn.estimator.data.splits import shift_within_series
from longrnn.estimator.training.cycles import list_input_names
from longrnn.estimator.training.network.network import fit_network, reduce_effort
from longrnn.estimator.training.problem import TARGETS, Component, Estimate, LeadValues, Problem
from longrnn.estimator.training.ridge import compute_fold_grams, fit_ridge
from longrnn.estimator.training.scaling import fit_standardized

LAG_COUNT = 3
DECAYS = 1 - 1 / np.array([10, 100])  # of the exponential averages
TERM_COUNT = LAG_COUNT + len(DECAYS)


def fit_simulation(problem: Problem) -> Component | None:
    """Simulate the targets from the known inputs and the calendar cycles that help, if any."""
    return fit_standardized(_fit_corrected_simulation, problem)


def _fit_corrected_simulation(problem: Problem) -> Component | None:
    table, config = problem.table, problem.config
    if not (encoding := problem.known_encoding):
        return None
    inputs = list_input_names(encoding.encoder.features)
    if len(table.series) > 1 and set(inputs) <= {"day cycle", "week cycle"}:
        return None  # the autoregression follows those, and each series' own profile
    names = ", ".join(inputs)
    problem.log.add_training_note(f"Training a simulation from the known inputs: {names}.")
    config = config if problem.known else reduce_effort(config)
    correct = partial(_correct_simulation, problem)
    return correct(
        fit_network(problem.wrap_components(correct), encoding, np.zeros(1, np.int64), config)
    )


def _correct_simulation(problem: Problem, component: Component) -> Component:
    table, leads = problem.table, problem.leads
    (network,) = component.candidates.values()
    simulated = network.get_lead(0)
    correction_blocks, get_correction = _fit_correction(problem, network.block, simulated)

    def get_lead(index: int) -> np.ndarray:
        future = shift_within_series(simulated, table.offsets, leads[index], np.nan)
        return future + get_correction(index)

    blocks = component.blocks | correction_blocks
    blocks["lookahead"] = Lookahead(inputs=(network.block,), leads=leads.tolist())
    blocks["simulation"] = WeightedSum.from_terms(
        [Term("lookahead"), Term("correction")], np.zeros((len(leads), simulated.shape[1]))
    )
    estimates = {"simulation": Estimate("simulation", get_lead)}
    return Component(blocks, estimates, estimates, network=component.network)


def _fit_correction(
    problem: Problem, source: str, simulated: np.ndarray
) -> tuple[dict[str, Block], LeadValues]:
    """Regress the residuals of the block `source`, out of fold, on their past, for each lead."""
    table, folds, rows = problem.table, problem.folds, Rows(problem.table.offsets)
    residuals = problem.training_targets - simulated
    targets = [InputFeature(kind="target", column=name) for name in table.schema.targets]
    features = [
        fit_input_feature(target, column, table.offsets).model_copy(update={"mean": 0.0})
        for target, column in zip(targets, residuals.T, strict=True)
    ]
    encoder = Encoder(inputs=("residuals",), features=features, smoothing=1)

    def build_filter(coefficients: np.ndarray) -> LinearFilter:  # (targets, terms, outputs)
        columns = np.arange(len(targets))[:, None]
        return LinearFilter.from_kernel(
            "residual_features", columns, coefficients[:, :, None], DECAYS
        )

    basis = build_filter(np.tile(np.eye(TERM_COUNT), (len(targets), 1, 1)))
    terms = basis.run_from_start(rows, encoder.run_from_start(rows, residuals))
    designs = terms.reshape(-1, TERM_COUNT, len(targets)).transpose(2, 0, 1).copy()
    by_fold = np.empty((folds.fold_count + 1, len(targets), TERM_COUNT, len(problem.leads)))
    for index, lead in enumerate(problem.leads):
        future, lead_folds = (
            shift_within_series(residuals, table.offsets, lead, np.nan),
            folds.shift_to_lead(lead),
        )
        for target, design in enumerate(designs):
            columns = np.c_[design, future[:, target]]
            grams = compute_fold_grams(columns, lead_folds[:, target], folds.fold_count)
            by_fold[:, target, :, index] = fit_ridge(grams, TERM_COUNT).coefficients[..., 0]

    def get_correction(index: int) -> np.ndarray:
        lead_folds = folds.shift_to_lead(problem.leads[index]).T
        coefficients = by_fold[..., index][lead_folds, np.arange(len(targets))[:, None]]
        return np.vecdot(designs, coefficients).T

    blocks: dict[str, Block] = {
        "residuals": WeightedSum.from_terms(
            [Term(TARGETS), Term(source, -1.0)], np.zeros(len(targets))
        ),
        "residual_features": encoder,
        "correction": build_filter(by_fold[-1]),
    }
    return blocks, get_correction
