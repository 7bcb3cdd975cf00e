import numpy as np
import pytest
from support import assert_close, create_optimizer_config, sample_sequences, sample_weights

from longrnn.core.batch_plan import BatchPlan, build_training_plan
from longrnn.core.chunk_sampler import ChunkSampler
from longrnn.engines.fused import buffers, shards
from longrnn.engines.fused.engine import FusedEngine

RNG = np.random.default_rng(0)
DATA = sample_sequences(RNG, RNG.integers(1, 70, 45), 2, 2, 0.3)
PLAN = build_training_plan(DATA.lengths, 27, 30)


def train_network(weights, plan, thread_count):
    config = create_optimizer_config(optimizer="adam", clip=0.1, epsilon=1e-3)
    engine = FusedEngine(weights, config, thread_count=thread_count)
    mse = engine.train(DATA, plan, np.full(plan.update_count, 0.01))
    states, score = engine.get_states(), engine.create_scorer(DATA)(engine.get_snapshot())
    return *engine.get_weights(), states, mse, score, engine.predict(DATA)


@pytest.mark.parametrize("transform", [BatchPlan.without_reset, BatchPlan.with_traces])
def test_shards_give_the_whole_batch_result_and_equal_bits_on_any_threads(transform, monkeypatch):
    weights, plan = sample_weights(np.random.default_rng(0), 2, 64, 2), transform(PLAN)
    assert shards.count_shard_chunks(buffers.pack_weights(weights, False)[0], plan) == 8
    expected = train_network(weights, plan, 1)
    for thread_count in 2, 5:
        assert_close(train_network(weights, plan, thread_count), expected, 0)
    monkeypatch.setattr(shards, "MIN_UNIT_COUNT", 65)
    assert_close(train_network(weights, plan, 1), expected, 1e-5)


def test_batches_that_share_state_slots_stay_whole():
    network, _ = buffers.pack_weights(sample_weights(np.random.default_rng(0), 2, 64, 2), False)
    sampler = ChunkSampler(DATA.offsets, DATA.lengths, 27, 30, 30)
    plan = sampler.sample_plan(np.random.default_rng(0), np.arange(len(DATA.x)), 3)
    assert shards.count_shard_chunks(network, plan) == 0


def test_sharded_plan_out_of_bounds_is_rejected():
    weights = sample_weights(np.random.default_rng(0), 2, 64, 2)
    with pytest.raises(ValueError, match="outside"):
        train_network(weights, PLAN._replace(start_step=PLAN.start_step + 100), 2)


def test_sharded_training_allocates_only_one_cache_for_each_thread():
    weights = sample_weights(np.random.default_rng(0), 2, 64, 2)
    engine = FusedEngine(weights, create_optimizer_config(), thread_count=2)
    engine.train(DATA, PLAN.take_updates(1), np.zeros(1))
    shard_bytes = sum(array.nbytes for array in buffers.allocate_cache(weights, 8, 30))
    assert engine.count_buffer_bytes() == 2 * shard_bytes + engine.get_states().nbytes
