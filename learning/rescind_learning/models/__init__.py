"""Building a model from a job file.

- `factory`, `network`, `architectures/`: the torch module.
- `plugins`, `plugin_modules`: models from a user's Python file.
- `layout`, `outline`,  `numpy_inference`: weights as a flat vector, without torch.
- `initial_weights`, `seeding`: initial weights, from a file or from a seed.
- `scaling/`: centring and scaling the inputs, and an additive model's curves.
- `pretrained/`, `frozen_front`: pretrained encoders, and splitting off frozen first layers.
- `blanks`: learning what a missing value means.
- `devices`, `memory`: choosing a GPU, and coping when memory runs out.
"""
