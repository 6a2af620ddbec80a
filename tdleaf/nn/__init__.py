"""Value networks: architectures, the weights file, the trained vector and ONNX."""
