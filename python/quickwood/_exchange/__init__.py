"""Models on their way in and out: files, merging, ONNX and scikit-learn."""
