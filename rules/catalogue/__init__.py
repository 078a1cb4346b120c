"""The rules. Within a phase they are tried on a node in the order of this list."""

MODULES = """
    model layout shapes opsets control_flow sequences dialects classical trees
    cleanups transposes fusions
    quantized integers convolutions transposed_convolutions pools resizing padding movement
    indexing reductions norms activations arithmetic matrices attention recurrent signals spelling
    basic_operators kernel_limits barriers last_resorts
""".split()
