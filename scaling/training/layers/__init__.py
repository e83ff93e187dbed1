"""JAX architectures. A model imports its own only when a worker builds the network."""
