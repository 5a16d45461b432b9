"""The built-in architectures: `stacks` (logistic, MLP and CNN), `resnet` and `transformer`.

No layer mixes examples or holds a buffer, as DP-SGD requires. Stored models name these layers, so
an architecture that was released never changes.
"""
