"""Tables of any size, for the benchmarks of the interfaces."""

import numpy as np
import pandas as pd


def generate_table(lengths, input_count, step_seconds=60):
    """Return series of `lengths`, whose `y` is a smoothed function of `x0` and `x1`."""
    rng, row_count = np.random.default_rng(0), sum(lengths)
    steps = np.concatenate([np.arange(length) for length in lengths])
    columns = {"time": np.datetime64("2000-01-01T00:00:00") + step_seconds * steps}
    if len(lengths) > 1:
        columns["id"] = np.repeat(np.arange(len(lengths)), lengths)
    columns |= {f"x{k}": rng.normal(size=row_count).round(3) for k in range(input_count)}
    drive = pd.Series(np.maximum(columns["x0"], 0) * (1 + np.tanh(columns["x1"])))
    return pd.DataFrame(columns | {"y": drive.ewm(alpha=0.2).mean().round(4)})
