"""The rules. Within a phase they are tried on a node in the order of this list."""

MODULES = """
    model layout shapes opsets control_flow sequences dialects classical trees
    cleanups transposes fusions
    repeated_constants index_bounds quantized integers doubles
    convolutions transposed_convolutions pools resizing padding movement
    indexing reductions norms activations arithmetic non_finite matrices attention recurrent signals
    spelling basic_operators kernel_limits barriers fast_math last_resorts
""".split()
