"""A downloaded model's signed folder, or its ZIP file.

`files` writes and verifies it, `model` loads it and predicts, and `onnx_export` converts it.
`effects` gives what each feature adds to a prediction, and `curves` plots that.
`probes` scores a model on the operator's own rows.
"""
