"""Operators that draw random numbers."""

from doctor.rules import Node, Rule
from doctor.rules.engine.rule import Match

RANDOM_RESULT = Rule(
    "random-result",
    on="Multinomial Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    summary="The model draws random numbers",
    why="""No program could be checked against it. A policy that was trained by reinforcement often
        ends so. Cut the model before the draw with --outputs, and draw in your own code.""",
    example="float[1,4] x -> s = Tanh(x) y = Multinomial(s)",
    symptom=r"\[(Multinomial|Bernoulli|Random(Normal|Uniform)(Like)?)\]",
    is_required=True,
)


@RANDOM_RESULT.detects
def is_random(n: Node) -> Match:
    return Match("its result is random")
