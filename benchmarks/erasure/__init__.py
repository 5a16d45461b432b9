"""Compare every unlearning method with three controls, on Fashion-MNIST.

docs/reference/erasure-benchmark.md has the figures and the method.
"""
