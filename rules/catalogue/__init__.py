"""The built-in rules, in a folder for each phase.

On a node, the first rule that matches is applied. Within a file that is the order of its rules.
"""

ORDER = {
    "whole_model": "functions names constant_inputs floats inputs dimensions dead_nodes "
    "dead_channels blockers outputs pixels quantizing empty_ports text seams suspects "
    "layout.rule",
    "normalise": "attributes randomness constants casts opsets new_opsets runtime_readings "
    "control_flow lengths sequences vendor_operators "
    "sklearn_linear sklearn_categories sklearn_svm sklearn_trees "
    "quantized block_weights attention",
    "shapes": "computed_shapes constants known_counts fixed_results doubles",
    "fuse": "tables cleanups transposes fusions",
    "lower": (
        # These hold for many operators, and the families count on what they leave.
        "splits repeated_constants index_bounds doubles integers scalars "
        "layers.convolutions layers.transposed_convolutions layers.pools layers.resizing "
        "layers.padding movement indexing reductions layers.norms activations arithmetic "
        "comparisons non_finite layers.matrices layers.recurrent signals layers.patches ngrams "
        # These are for a node that its own family has nothing more to say about.
        "layers.image_layers explicit_defaults unsupported"
    ),
    "guard": "reductions constants barriers fast_math",
}
