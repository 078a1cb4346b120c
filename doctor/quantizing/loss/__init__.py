"""What a quantized model has lost, in the terms that suit each of its outputs."""
