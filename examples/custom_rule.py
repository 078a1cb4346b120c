"""A rule for an operator of your own.

doctor fix examples/custom_operator.onnxtxt --rules examples/custom_rule.py
"""

from doctor.rules import Builder, Declined, Node, Rule, Tensor

SQUAREPLUS = Rule(
    "acme-squareplus",
    on="acme.Squareplus",
    summary="Aidge has no kernel for Acme's Squareplus",
    why="It is a smooth Relu, and needs only a square root.",
    example="float[3,8] x -> y = acme.Squareplus<b=4.0>(x)",
)


@SQUAREPLUS.treatment("formula")
def by_formula(n: Node, g: Builder) -> Tensor:
    """Computes (x + sqrt(x * x + b)) / 2."""
    b = n.attr("b", 4.0)
    if b < 0:
        raise Declined("its b is negative")
    return (n.x + g.Sqrt(n.x * n.x + b)) / 2
