"""A trained model's signed folder: writing it, loading it, predicting with it, and ONNX."""
