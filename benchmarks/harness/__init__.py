"""What the benchmarks share: a timer, one round in Rescind and in Flower, and a real federation."""
