"""The ledger's name for what `--quantize` does before the repair."""

from doctor.rules import Rule
from doctor.rules.engine.rule import UNKNOWN

QUANTIZE = Rule(
    "quantize",
    UNKNOWN,
    summary="A float model is stored and computed in 8 bits with --quantize",
    why="""In int8 a model takes a quarter of the flash and often of the RAM. Plain rounding ruins
        some networks without a sign, so doctor treats the layers that suffer, and measures the
        loss on samples that it kept aside.""",
    silent=True,
    engine_treatments={
        "int8": "Stores the layer's weights and its input as bytes.",
        "weights": "Stores the layer's weights as bytes.",
        "clipped-range": "Gives up the input's rare extremes for finer steps.",
        "equalised": "Evens out the ranges of the input's channels, by scaling weights.",
        "corrected": "Lets each weight make up for the others' rounding, and corrects the bias.",
        "channel-scales": "Gives each channel of the input a scale, which takes a multiplication.",
        "float-input": "Leaves the input, and so the layer's arithmetic, in float.",
        "float-weights": "Leaves the weights in float.",
    },
    is_required=True,
)
