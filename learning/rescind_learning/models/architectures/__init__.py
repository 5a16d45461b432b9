"""The built-in architectures.

- `stacks`: linear, additive, MLP and CNN, and the dense layers that end most models.
- `scattering`, `resnet`, `transformer`: those models.

No layer mixes examples or changes a buffer, as DP-SGD requires. Stored models name these layers, so
an architecture that was released never changes.
"""
