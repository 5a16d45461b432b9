"""Every erasure method beside three controls, on Fashion-MNIST. See docs/reference/erasure-benchmark.md."""
