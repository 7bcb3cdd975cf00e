# @package _global_
# The same data, units and epochs, trained better. Chosen on the validation draw of
# sweep=recipe_search.
train:
  cut: 37
  batch_size: 1
  shuffle: true
  optimizer: adam
  rate: 0.04
  schedule: cosine
  warmup: 0.3
  beta1: 0.98
  beta2: 0.99
  # A series' first targets cannot be predicted. Clipping stops their large gradients from
  # drowning the rest, and decay stops the model from learning them by heart.
  clip: 0.001
  weight_decay: 0.005
