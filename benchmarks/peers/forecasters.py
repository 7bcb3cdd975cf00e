"""Forecast a table with a peer of `longrnn fit`: forecasters.py NAME PROTOCOL TABLE OUTPUT

TABLE has the columns unique_id, ds and y, and any known inputs. The last rows of each series are
`origin_count` consecutive windows of `lead_count` test rows. A model is fitted once, on the rows
before them, and forecasts each window from the rows before that window. OUTPUT receives the
forecasts in the order of the test rows.
"""

import json
import multiprocessing
import os
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd


def forecast_nhits(table, protocol, **options):
    from neuralforecast import NeuralForecast
    from neuralforecast.models import NHITS

    # NHITS has no default input size. Three horizons is that of the library's other models.
    model = NHITS(
        protocol.lead_count,
        3 * protocol.lead_count,
        futr_exog_list=protocol.known,
        logger=False,
        enable_progress_bar=False,
        **options,
    )
    forecasts = NeuralForecast([model], protocol.frequency).cross_validation(
        table, n_windows=protocol.origin_count, step_size=protocol.lead_count, refit=False
    )
    return forecasts.sort_values(["unique_id", "ds"]).NHITS


def forecast_autoets(table, protocol):
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    # The workers of a fork server are not this process's children, so their time is not measured.
    multiprocessing.set_start_method("fork")
    forecaster = StatsForecast(
        [AutoETS(season_length=protocol.season)], protocol.frequency, n_jobs=os.process_cpu_count()
    )
    forecasts = forecaster.cross_validation(
        protocol.lead_count,
        table.drop(columns=protocol.known),  # exponential smoothing takes no inputs
        n_windows=protocol.origin_count,
        step_size=protocol.lead_count,
        refit=protocol.origin_count == 1,  # the same result, without a second pass over the series
    )
    return forecasts.sort_values(["unique_id", "ds"]).AutoETS


def forecast_chronos(table, protocol):
    """Return the medians of the pretrained model, which is not fitted."""
    from chronos import Chronos2Pipeline

    lead_count, inputs = protocol.lead_count, []
    for _, rows in table.groupby("unique_id"):
        for start in range(len(rows) - protocol.origin_count * lead_count, len(rows), lead_count):
            past, future = rows[:start], rows[start : start + lead_count]
            inputs.append(
                {
                    "target": past.y.to_numpy(),
                    "past_covariates": {name: past[name].to_numpy() for name in protocol.known},
                    "future_covariates": {name: future[name].to_numpy() for name in protocol.known},
                }
            )
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    medians, _ = pipeline.predict_quantiles(inputs, lead_count, quantile_levels=[0.5])
    return np.concatenate([median.numpy().ravel() for median in medians])


FORECASTERS = {
    "NHITS": forecast_nhits,
    "NHITS-scaled": partial(forecast_nhits, scaler_type="robust"),
    "AutoETS": forecast_autoets,
    "Chronos-2": forecast_chronos,
}

if __name__ == "__main__":
    name, protocol_text, table_path, output_path = sys.argv[1:]
    protocol = SimpleNamespace(**json.loads(protocol_text))
    np.save(output_path, FORECASTERS[name](pd.read_parquet(table_path), protocol))
