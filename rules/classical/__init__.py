"""What the rules for ai.onnx.ml share. Where ONNX is vague, they do as ONNX Runtime does."""
