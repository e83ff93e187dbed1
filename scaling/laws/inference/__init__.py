"""The probabilistic model of learning curves, its prior and its sampler."""
