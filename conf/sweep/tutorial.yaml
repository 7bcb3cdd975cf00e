# @package _global_
# Every published LSTM result, over seeds.
hydra:
  sweeper:
    params:
      experiment: stateless_short,stateless_short_y1,stateless_long,stateful_memory,stateful_long,stateful_long_full_batch
      train.seed: range(40)
