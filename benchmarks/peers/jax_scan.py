"""JAX: a whole epoch in one `jit`, on time-major data, with the input product outside the scan.

With `seed_count`, that many models train in one `vmap`, and nothing is validated. Otherwise one
model trains, and is validated as one batch after each epoch.

Unrolling the scan, checkpointing its step and putting the batch axis last were all slower.
"""

import jax
import jax.numpy as jnp
import numpy as np
from timing import time_cases


def step_lstm(state, from_input, recurrent, bias):
    h, c = state
    i, f, g, o = jnp.split(from_input + h @ recurrent, 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def step_gru(state, from_input, recurrent, bias):
    (h,) = state
    input_z, input_r, input_n = jnp.split(from_input, 3, axis=-1)
    state_z, state_r, state_n = jnp.split(h @ recurrent + bias[1], 3, axis=-1)
    z, r = jax.nn.sigmoid(input_z + state_z), jax.nn.sigmoid(input_r + state_r)
    return (z * h + (1 - z) * jnp.tanh(input_n + r * state_n),)


def step_rnn(state, from_input, recurrent, bias):
    return (jnp.tanh(from_input + state[0] @ recurrent),)


STEPS = {"lstm": step_lstm, "gru": step_gru, "rnn": step_rnn}


def create_trainer(case):
    series_count, unit_count = len(case.x_train), len(case.weights[1])
    full_count = series_count // case.batch_size * case.batch_size  # series in full batches
    seed_count = getattr(case, "seed_count", None)

    def create_state(batch_size):
        return (jnp.zeros((batch_size, unit_count)),) * (2 if case.cell == "lstm" else 1)

    def compute_loss(weights, state, x, y):
        kernel, recurrent, bias, output_kernel, output_bias = weights

        def step(state, from_input):
            state = STEPS[case.cell](state, from_input, recurrent, bias)
            return state, state[0]

        inputs = x @ kernel + jnp.atleast_2d(bias)[0]
        state, hidden = jax.lax.scan(step, state, inputs)
        return jnp.mean((hidden @ output_kernel + output_bias - y) ** 2), state

    def train_chunk(carry, chunk):
        weights, squares, state = carry
        compute_gradients = jax.value_and_grad(compute_loss, has_aux=True)
        (loss, state), gradients = compute_gradients(weights, state, *chunk)
        squares = jax.tree.map(lambda s, g: 0.9 * s + 0.1 * g * g, squares, gradients)
        weights = jax.tree.map(
            lambda w, g, s: w - 1e-3 * g * jax.lax.rsqrt(s + 1e-7), weights, gradients, squares
        )
        return (weights, squares, state), loss

    def train_epoch(model, order, x, y, x_test, y_test):
        def train_batch(model, series):
            shape = len(x) // case.cut, case.cut, len(series), -1
            chunks = x[:, series].reshape(shape), y[:, series].reshape(shape)
            carry, losses = jax.lax.scan(train_chunk, (*model, create_state(len(series))), chunks)
            return carry[:2], losses[-1]

        if full_count:
            batches = order[:full_count].reshape(-1, case.batch_size)
            model, losses = jax.lax.scan(train_batch, model, batches)
        if full_count < series_count:
            model, losses = train_batch(model, order[full_count:])
        if seed_count:
            return model, losses
        return model, compute_loss(model[0], create_state(series_count), x_test, y_test)[0]

    random = np.random.default_rng(0)
    arrays = case.x_train, case.y_train, case.x_test, case.y_test
    data = [jnp.asarray(array.swapaxes(0, 1)) for array in arrays]
    weights, order = case.weights, np.arange(series_count)
    if seed_count:  # each model has its own order of series only if the experiment shuffles
        weights = [np.stack([array] * seed_count) for array in weights]
        order = np.stack([order] * seed_count) if case.shuffle else order
        train_epoch = jax.vmap(train_epoch, (0, 0 if case.shuffle else None, *[None] * 4))
    train_epoch = jax.jit(train_epoch, donate_argnums=0)
    model = [jnp.asarray(w) for w in weights], [jnp.zeros_like(w) for w in weights]

    def run_epochs(epoch_count):
        nonlocal model
        for _ in range(epoch_count):
            epoch_order = random.permuted(order, axis=-1) if case.shuffle else order
            model, mse = train_epoch(model, epoch_order, *data)
        return np.mean(np.asarray(mse))  # waits for the asynchronous computation

    return run_epochs


if __name__ == "__main__":
    time_cases(create_trainer)
