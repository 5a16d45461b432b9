"""Every erasure method beside three controls, on Fashion-MNIST. See docs/erasure-benchmark.md."""
