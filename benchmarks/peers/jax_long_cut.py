"""JAX: truncated BPTT with Adam, all updates in one `jit`, on a file from strategies.py.

Prints the seconds to train and to predict the test set, without compilation, and the test MSE.
"""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax_scan import step_lstm


def compute_loss(weights, state, x, y):
    """Return the MSE of a time-major chunk, whose missing targets are NaN, and its last state."""
    kernel, recurrent, bias, output_kernel, output_bias = weights

    def step(state, from_input):
        state = step_lstm(state, from_input, recurrent, bias)
        return state, state[0]

    state, hidden = jax.lax.scan(step, state, x @ kernel + bias)
    has_target = ~jnp.isnan(y)
    errors = has_target * (hidden @ output_kernel + output_bias - jnp.nan_to_num(y))
    return jnp.sum(errors**2) / jnp.maximum(has_target.sum(), 1), state


def train_and_score(weights, case):
    beta1, beta2, epsilon = case["adam"]

    def create_state(x):
        return (jnp.zeros((x.shape[-2], len(weights[1]))),) * 2

    def apply_gradients(model, gradients, rate):
        weights, means, squares, count = model
        means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, gradients)
        squares = jax.tree.map(lambda s, g: beta2 * s + (1 - beta2) * g * g, squares, gradients)
        step_size = rate * jnp.sqrt(1 - beta2**count) / (1 - beta1**count)
        weights = jax.tree.map(
            lambda w, m, s: w - step_size * m / (jnp.sqrt(s) + epsilon), weights, means, squares
        )
        return weights, means, squares, count + 1

    def train_chunk(carry, update):
        (model, state), (rate, carries_state, x, y) = carry, update
        state = tuple(part * carries_state[:, None] for part in state)
        gradients, state = jax.grad(compute_loss, has_aux=True)(model[0], state, x, y)
        updated = apply_gradients(model, gradients, rate)
        model = jax.tree.map(partial(jnp.where, jnp.isnan(y).all()), model, updated)
        return (model, state), None

    zeros = jax.tree.map(jnp.zeros_like, weights)
    carry = (weights, zeros, zeros, jnp.float32(1)), create_state(case["x"])
    updates = [case[name] for name in ("rates", "carries_state", "x", "y")]
    (model, _), _ = jax.lax.scan(train_chunk, carry, updates)
    return compute_loss(model[0], create_state(case["x_test"]), case["x_test"], case["y_test"])[0]


def main(path):
    with np.load(path) as arrays:
        case = {name: jnp.asarray(array) for name, array in arrays.items()}
    weights = [case.pop(f"arr_{index}") for index in range(5)]
    compiled = jax.jit(train_and_score).lower(weights, case).compile()
    start = time.perf_counter()
    mse = float(compiled(weights, case))
    print(time.perf_counter() - start, mse)


if __name__ == "__main__":
    main(sys.argv[1])
