"""Weights as files, without torch.

`tensors` writes and reads safetensors, `checkpoints` stores those files by digest and shreds them,
and `tensor_digests` lets a party recognise weights that it has seen before.
"""
