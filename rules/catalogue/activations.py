"""Activations that Aidge gets wrong or has no kernel for."""

from doctor.rules.builder import Builder
from doctor.rules.catalogue.formulas import HUGE, exp, gelu, softplus
from doctor.rules.catalogue.own_kernel import use_own_kernel
from doctor.rules.errors import Declined
from doctor.rules.rule import FAILS, WRONG, Phase, Rule
from doctor.rules.views import Node, Tensor

CLIP_BOUNDS_IGNORED = Rule(
    "clip-bounds-ignored",
    WRONG,
    Phase.LOWER,
    on="Clip",
    summary="A Clip would export, compile and not clip",
    why="""Aidge ignores bounds that are given as inputs, which is how opset 11 and later write
        ReLU6.""",
    example=[
        "float[1,3,5,7] x, float low = {0}, float high = {0.6} -> y = Clip(x, low, high)",
        "float[3,8] x, float low = {-0.2}, float high = {0.6} -> y = Clip(x, low, high)",
        "float[3,8] x, float high = {0.6} -> y = Clip(x, , high)",
    ],
    fault=True,
)


@CLIP_BOUNDS_IGNORED.treatment("hard-sigmoid", exact=False)
def clip_by_hard_sigmoid(n: Node, g: Builder) -> Tensor:
    """From zero to a constant, it is a scaled HardSigmoid. The next Conv can take the scale."""
    low, high = (float(n[index].array.item()) for index in (1, 2))
    if low != 0 or not 0 < high < HUGE or "HardSigmoid" not in n.target.kernels:
        raise Declined("its range is not from zero to a positive number")
    return g.HardSigmoid(n.x, alpha=1 / high, beta=0.0) / (1 / high)


@CLIP_BOUNDS_IGNORED.treatment("max-min")
def clip_by_max_and_min(n: Node, g: Builder) -> Tensor:
    """Takes the maximum with the lower bound, then the minimum with the upper."""
    bounds = (n.optional(1), n.optional(2))
    low, high = (None if b and b.is_constant and abs(b.array.item()) >= HUGE else b for b in bounds)
    if low is not None and low.is_constant and not low.array.any():
        return g.Relu(n.x).clamp(None, high and high.reshape())
    return n.x.clamp(low and low.reshape(), high and high.reshape())


CLIP_BOUNDS_IGNORED.treatment("own-kernel")(use_own_kernel)

_ACTIVATIONS = "Elu Selu Celu Softplus Softsign Mish Gelu Swish ThresholdedRelu Shrink LogSoftmax"

MISSING_ACTIVATION_KERNEL = Rule(
    "missing-activation-kernel",
    FAILS,
    Phase.LOWER,
    on=f"PRelu HardSwish {_ACTIVATIONS}",
    summary="Aidge has no kernel for this activation",
    why="""Each has a formula in operators that it does have, written here so that it cannot
        overflow.""",
    example=[
        "float[1,3,5,7] x, float[3,1,1] S -> y = PRelu(x, S)",
        """opset 20: float[3,8] x -> a = Elu<alpha=0.7>(x) b = Selu(x) c = Celu<alpha=2.0>(x)
            d = Softplus(x) e = Softsign(x) f = Mish(x) g = Gelu(x) h = Gelu<approximate="tanh">(x)
            i = ThresholdedRelu<alpha=0.3>(x) j = Shrink<bias=0.2>(x) k = LogSoftmax(x)
            y = Concat<axis=0>(a, b, c, d, e, f, g, h, i, j, k)""",
    ],
    lacks_kernel=True,
)


@MISSING_ACTIVATION_KERNEL.treatment("formula", exact=False)
def by_formula(n: Node, g: Builder) -> Tensor:
    """Computes its formula."""
    x, alpha = n.x, n.attr("alpha", 1.0)
    match n.op:
        case "PRelu":
            return g.Relu(x) + x.clamp(None, 0) * n[1]
        case "Elu":
            return _elu(x, alpha)
        case "Selu":
            return _elu(x, n.attr("alpha", 1.6732632423543772)) * n.attr(
                "gamma", 1.0507009873554805
            )
        case "Celu":
            return _elu(x / alpha, 1) * alpha
        case "Softplus":
            return softplus(x)
        case "Softsign":
            return x / (g.Abs(x) + 1)
        case "Mish":
            return x * g.Tanh(softplus(x))
        case "Gelu":
            return gelu(x, n.attr("approximate") == "tanh")
        case "Swish":
            return x * g.Sigmoid(x * alpha)
        case "HardSwish":
            return x * g.HardSigmoid(x, alpha=1 / 6, beta=0.5)
        case "ThresholdedRelu":
            return x * (x > alpha)
        case "Shrink":
            x, limit, bias = x.to_float(), n.attr("lambd", 0.5), n.attr("bias", 0.0)
            return ((x - bias) * (x > limit) + (x + bias) * (x < -limit)).cast(n.y.type)
    shifted = x - x.reduce("Max", [n.axis(-1)])
    return shifted - g.Log(exp(shifted).reduce("Sum", [n.axis(-1)]))


def _elu(x: Tensor, alpha: float) -> Tensor:
    """With t = tanh(x / 2), exp(x) - 1 = 2t / (1 - t), which loses no digits near zero."""
    t = x.g.Tanh(x.clamp(None, 0) * 0.5)
    return x.g.Relu(x) + t / (t - 1) * (-2 * alpha)
