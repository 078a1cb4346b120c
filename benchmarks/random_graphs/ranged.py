"""Random networks on a sequence [1, channels, n], whose length n lies in a range."""

from collections.abc import Callable
from random import Random

import numpy as np
import onnx
from onnx import TensorProto, helper

from doctor.rules.graph.protos import NodeWriter

_LAST = 2**31


class _Network:
    """Each step takes a tensor of [1, channels, length], and gives another."""

    def __init__(self, random: Random) -> None:
        self.random, self.writer = random, NodeWriter("t")
        self.channels = random.choice([1, 3, 8, 12, 20])
        self._numbers = np.random.default_rng(random.getrandbits(32))
        self.add = self.writer.add

    def weights(self, *shape: int, summed: int = 1) -> np.ndarray:
        return (self._numbers.standard_normal(shape) / np.sqrt(summed)).astype(np.float32)

    def convolve(self, x: str) -> str:
        pick, given = self.random.choice, self.channels
        taps, groups = pick([1, 2, 3, 5]), pick([1, 1, given])
        self.channels = given if groups > 1 else pick([4, 8, 17])
        weights = self.weights(self.channels, given // groups, taps, summed=given * taps // groups)
        dilation = pick([1, 1, 2])
        before = self.random.randint(0, (taps - 1) * dilation)
        pads = [before, (taps - 1) * dilation - before]
        form = {"strides": [pick([1, 1, 2, 3])], "dilations": [dilation], "pads": pads}
        if dilation == 1 and self.random.random() < 0.5:
            form = {"strides": form["strides"], "auto_pad": pick(["SAME_UPPER", "SAME_LOWER"])}
        return self.add("Conv", x, weights, self.weights(self.channels), group=groups, **form)

    def upsample(self, x: str) -> str:
        if self.random.random() < 0.4:
            mode, scales = self.random.choice(["nearest", "linear"]), np.float32([1, 1, 2])
            return self.add("Resize", x, "", scales, mode=mode)
        given, self.channels = self.channels, self.random.choice([4, 9])
        forms = (2, 2, 0), (4, 2, 1), (3, 2, 0), (5, 2, 1), (8, 4, 2), (2, 3, 0), (7, 3, 2)
        taps, stride, pad = self.random.choice(forms)
        weights = self.weights(given, self.channels, taps, summed=given)
        return self.add("ConvTranspose", x, weights, strides=[stride], pads=[pad, pad])

    def rescale(self, x: str) -> str:
        """Goes to another length and back, as a U-Net does."""
        pick = self.random.choice
        form = {
            "mode": pick(["nearest", "linear"]),
            "nearest_mode": pick(["floor", "round_prefer_floor"]),
            "coordinate_transformation_mode": pick(["half_pixel", "asymmetric", "align_corners"]),
        }
        other = self.add("Resize", x, "", np.float32([1, 1, pick([1.3, 1.5])]), **form)
        other = pick([self.pool, self.activate])(other)
        return self.add("Add", x, self.add("Resize", other, "", "", self.add("Shape", x), **form))

    def number(self, x: str) -> str:
        """Adds each step's position, and masks the second half."""
        length = self.add("Gather", self.add("Shape", x), np.array(2))
        places = self.add("Range", np.array(0), length, np.array(1))
        wave = self.add("Sin", self.add("Cast", places, to=TensorProto.FLOAT))
        is_early = self.add("Less", places, self.add("Div", length, np.array(2)))
        return self.add("Where", is_early, self.add("Add", x, wave), x)

    def pool(self, x: str) -> str:
        pick = self.random.choice
        form = {"kernel_shape": [3], "strides": [pick([1, 2])], "pads": [1, 1]}
        if self.random.random() < 0.3:
            form = {"kernel_shape": [pick([2, 3])], "strides": [2], "auto_pad": "SAME_UPPER"}
        if pick([True, False]):
            return self.add("MaxPool", x, ceil_mode=pick([0, int("pads" in form)]), **form)
        return self.add("AveragePool", x, count_include_pad=pick([0, 1]), **form)

    def attend(self, x: str) -> str:
        rows = self.add("Transpose", x, perm=[0, 2, 1])
        square = self.channels, self.channels
        q, k, v = (self.add("MatMul", rows, self.weights(*square, summed=square[0])) for _ in "qkv")
        scores = self.add("MatMul", q, self.add("Transpose", k, perm=[0, 2, 1]))
        if self.random.random() < 0.4:
            scores = self.add("Trilu", scores, upper=0)
        mixed = self.add("MatMul", self.add("Softmax", scores, axis=-1), v)
        return self.add("Transpose", self.add("Add", mixed, rows), perm=[0, 2, 1])

    def recur(self, x: str) -> str:
        op, gates = self.random.choice([("LSTM", 4), ("GRU", 3)])
        direction = self.random.choice(["forward", "reverse", "bidirectional"])
        ways, given, hidden = 1 + (direction == "bidirectional"), self.channels, 5
        matrices = (self.weights(ways, gates * hidden, k, summed=k) for k in (given, hidden))
        steps = self.add("Transpose", x, perm=[2, 0, 1])
        states = self.add(op, steps, *matrices, hidden_size=hidden, direction=direction)
        self.channels = ways * hidden
        rows = self.add("Reshape", states, np.array([0, 1, self.channels]))
        return self.add("Transpose", rows, perm=[1, 2, 0])

    def gate(self, x: str) -> str:
        op = self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin", "GlobalAveragePool"])
        axes = [np.array(self.random.choice([[2], [1, 2], [1]]))] if "Reduce" in op else []
        return self.add("Mul", x, self.add("Sigmoid", self.add(op, x, *axes)))

    def normalise(self, x: str) -> str:
        if self.random.random() < 0.5:
            return self.add("Add", x, self.add("Softmax", x, axis=self.random.choice([1, 2])))
        parameters = self.weights(self.channels), self.weights(self.channels)
        return self.add("InstanceNormalization", x, *parameters, epsilon=0.1)

    def pad(self, x: str) -> str:
        pads = np.array([0, 0, self.random.randint(0, 3), 0, 0, self.random.randint(0, 3)])
        return self.add("Pad", x, pads, mode=self.random.choice(["constant", "edge"]))

    def join(self, x: str) -> str:
        other = self.random.choice([self.add("Tanh", x), self.weights(1, self.channels, 2)])
        return self.add("Concat", *self.random.sample([x, other], 2), axis=2)

    def take(self, x: str) -> str:
        forms = [(0, _LAST, 2), (-1, -_LAST, -1), (-3, _LAST, 1), (0, 7, 1)]
        start, end, step = (np.array([each]) for each in self.random.choice(forms))
        return self.add("Slice", x, start, end, np.array([2]), step)

    def fold(self, x: str) -> str:
        if self.channels % 2:
            return self.add("CumSum", self.add("Tanh", x), np.array(2))
        self.channels //= 2
        return self.add("Reshape", x, np.array([1, self.channels, -1]))

    def activate(self, x: str) -> str:
        return self.add("Add", x, self.add(self.random.choice(["Tanh", "Sigmoid", "Erf"]), x))


def random_sequence_model(random: Random) -> tuple[onnx.ModelProto, tuple[int, int]]:
    """Also a range for n."""
    net = _Network(random)
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, net.channels, "n"])
    steps: list[Callable[[str], str]] = [net.convolve, net.convolve, net.upsample, net.pool]
    steps += [net.attend, net.recur, net.gate, net.normalise, net.pad, net.join, net.take]
    steps += [net.fold, net.activate, net.rescale, net.number]
    x = "x"
    for step in random.choices(steps, k=random.randint(2, 5)):
        x = step(x)
    result = helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, net.channels, None])
    graph = helper.make_graph(net.writer.nodes, "sequence", [given], [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return model, (random.choice([1, 1, 2, 5]), random.choice([19, 40, 70, 150]))
