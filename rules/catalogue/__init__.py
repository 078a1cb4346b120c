"""The rules. Within a phase they are tried on a node in the order of this list."""

MODULES = """
    whole_model.dead_nodes whole_model.layout.rule shapes.constants normalise.opsets
    normalise.control_flow normalise.sequences normalise.vendor_operators normalise.sklearn_linear
    normalise.sklearn_trees fuse.cleanups fuse.transposes fuse.fusions lower.repeated_constants
    lower.index_bounds normalise.quantized lower.integers shapes.doubles lower.convolutions
    lower.transposed_convolutions lower.pools lower.resizing lower.padding lower.movement
    lower.indexing lower.reductions lower.norms lower.activations lower.arithmetic lower.non_finite
    lower.matrices normalise.attention lower.recurrent lower.signals lower.explicit_defaults
    lower.comparisons guard.constants guard.barriers guard.fast_math whole_model.suspects
""".split()
