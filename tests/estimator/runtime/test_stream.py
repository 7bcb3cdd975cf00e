import numpy as np
import pandas as pd
import pytest
from support import QUICK, create_river_table

import longrnn
from longrnn import InputError, InputWarning

FRAME = create_river_table().assign(flow=lambda frame: frame.rain.rolling(3, 1).mean() ** 2)
FRAME.loc[[0, 50, 51, 299], ["rain", "flow"]] = np.nan


def get_rows(model, frame):
    return frame.join(pd.get_dummies(frame.wind, "wind", "="))[model.inputs].to_numpy(float)


@pytest.fixture(scope="module", params=[None, 3])
def model(request):
    return longrnn.fit(FRAME, ["level", "flow"], horizon=request.param, **QUICK)


def test_steps_give_the_values_of_predict(model):
    stream = model.stream()
    actual = [stream.step(row) for row in get_rows(model, FRAME).tolist()]
    np.testing.assert_array_equal(actual, model.predict(FRAME)[model.targets])


@pytest.mark.parametrize("first_row", [0, 200])
def test_predict_and_a_stream_resume_from_each_other(model, tmp_path, first_row):
    stream = model.stream(model.advance(FRAME[:first_row])[1] if first_row else None)
    for row in get_rows(model, FRAME[first_row:300]):
        stream.step(row)
    stream.state.save(tmp_path / "state")
    expected = model.predict(FRAME)[300:].reset_index(drop=True)
    first_step = model.stream(tmp_path / "state").step(get_rows(model, FRAME)[300])
    assert first_step.tolist() == expected.loc[0, model.targets].tolist()
    pd.testing.assert_frame_equal(
        model.predict(FRAME[300:], state=tmp_path / "state"), expected, check_exact=True
    )


@pytest.mark.parametrize("values", [[1.0], "rain", None])
def test_invalid_row_raises_and_preserves_the_state(model, values):
    stream = model.stream()
    with pytest.raises(InputError, match=r"a number for each of \['rain'"):
        stream.step(values)
    row = get_rows(model, FRAME)[1]
    assert stream.step(row).tolist() == model.stream().step(row).tolist()


def test_an_input_in_other_units_is_refused_at_its_fifth_row(model):
    stream, row = model.stream(), get_rows(model, FRAME.assign(rain=500.0))[1]
    with pytest.warns(InputWarning, match="'rain' is far outside"):
        for _ in range(4):
            stream.step(row)
    with pytest.raises(InputError, match="5 of 5 rows"):
        stream.step(row)


def test_one_of_several_series_is_chosen_by_name():
    frame = pd.concat(
        [create_river_table(60, seed).assign(id=name) for seed, name in enumerate("ab")],
        ignore_index=True,
    )
    model = longrnn.fit(frame, "level", series="id", **QUICK)
    state = model.advance(frame[:-1])[1]
    with pytest.raises(InputError, match="series must be one of 'a', 'b'"):
        model.stream(state)
    stream = model.stream(state, series="b")
    assert stream.step(get_rows(model, frame)[-1]) == model.predict(frame).level.iloc[-1]
    assert stream.state.timestamps == model.advance(frame)[1].timestamps


def test_a_row_that_is_too_large_leaves_the_state_as_it_was():
    frame = pd.concat(create_river_table(200, seed).assign(id=seed) for seed in range(2))
    frame["level"] = frame.rain.shift()  # so that the blend needs the encoder of `rain`
    model = longrnn.fit(frame, "level", inputs="rain", series="id", horizon=1, **QUICK)
    stream, undisturbed = model.stream(), model.stream()
    for _ in range(5):  # nor does it count towards the limit on outliers
        with pytest.raises(InputError, match="'rain' holds values over"):
            stream.step([1e20, 5.0])
        assert stream.step([1.0, 2.0]) == undisturbed.step([1.0, 2.0])
    np.testing.assert_equal(stream.state.arrays, undisturbed.state.arrays)
