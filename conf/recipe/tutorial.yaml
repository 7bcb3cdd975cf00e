# @package _global_
# Train as params.yaml says, which is as the tutorial does.
{}
