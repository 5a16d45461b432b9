"""A downloaded model's signed folder.

`files` writes and verifies it, `model` loads it and predicts, and `onnx_export` converts it.
"""
