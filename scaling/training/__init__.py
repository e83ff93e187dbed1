"""Models and the training loop. Only this package imports JAX, and only when it trains."""
