"""Aidge's and the compiler's errors in plain words. Which rule each belongs to is the rule's own
`symptom`."""

import re
from dataclasses import dataclass

_NODE = r"(?P<node>\S*?)\[(?P<type>\w+)\]"
_DIMS = r"\[[\d, ]*\]"


@dataclass(frozen=True)
class Phrase:
    pattern: str
    words: str
    """May use the pattern's groups, and `op` for the ONNX name of `type`."""
    means_missing_kernel: bool = False
    advice: str = ""

    def search(self, text: str) -> re.Match[str] | None:
        return re.search(self.pattern, text)


_NO_KERNEL = "Aidge has no C++ kernel for {op}."
MODEL_PHRASES = (
    Phrase(rf"No implementation found for node {_NODE}", _NO_KERNEL, True),
    Phrase(rf"Operator {_NODE} doesn't have an (?:exportable backend|impl)", _NO_KERNEL, True),
    Phrase(r'key: "export_cpp" for registrable object (?:class )?Aidge::(?P<type>\w+?)_Op',
           _NO_KERNEL, True),
    Phrase(r"not implemented yet for operator of type (?P<type>\w+)", _NO_KERNEL, True),
    Phrase(r"\bno native operator for (?P<type>\w+)", "Aidge could not import {op}.", True),
    Phrase(rf"Could not find export node for {_NODE}",
           "Aidge has a kernel for {op}, but not for the layout or type that reaches it."),
    Phrase(r"token-based producer-consumer model for node (?P<node>\S*) \(of type (?P<type>\w+)",
           "Aidge could not work out the size of a {op} node's output, so it cannot plan memory."),
    Phrase(rf"must be the identity above the input tensor rank \((?P<dims>{_DIMS})",
           "Aidge tried to reorder a tensor of shape {dims} as if it had four axes."),
    Phrase(r"Not applicable on scalars", "Aidge tried to reorder the axes of a scalar."),
    Phrase(r"more than 1 mandatory input.*this one has 0",
           "Aidge found no input: it does not count one that only feeds an optional operand."),
    Phrase(r"more than 1 mandatory input.*this one has (?P<count>\d+)",
           "Aidge's export() takes one input, and it counts {count}."),
    Phrase(r"(?P<type>Reshape): output size \((?P<out>\d+)\) does not match input size "
           r"\((?P<given>\d+)\)", "A Reshape would turn {given} values into {out}."),
    Phrase(r"Wrong number of input features for input data \((?P<given>\d+)\), expected "
           r"(?P<wanted>\d+)", "A dense layer expects {wanted} values and is given {given}."),
    Phrase(rf"Incompatible matrices sizes: (?P<left>{_DIMS}) vs (?P<right>{_DIMS})",
           "A MatMul was left with shapes that do not multiply, {left} and {right}."),
    Phrase(r"(?P<type>\w+) dtype mismatch: input0=(?P<left>\w+), input1=(?P<right>\w+)",
           "A {op} is given {left} and {right} together."),
    Phrase(r"in adapt_input_dformats.*\nIndexError", "Aidge knows no layout for the input's rank."),
    Phrase(r"(?P<type>Split)_Op: Total chunks size (?P<total>\d+) .* size (?P<size>\d+)",
           "As Aidge reads them, a Split's sizes add up to {total}, and its axis has {size}."),
    Phrase(r"adapt_graph\.py.*\n.*'NoneType' object has no attribute 'dims'",
           "Fusing two nodes left an input of the result unconnected."),
    Phrase(r"(?P<type>Expand)\.py.*\nAssertionError",
           "The shape that an Expand asks for does not fit its input as Aidge has laid it out."),
    Phrase(r"Cannot resize Tensor with shared storage",
           "Aidge's CPU backend cannot run a node that rearranges a tensor, such as DepthToSpace."),
    Phrase(r"Select input out of range", "Aidge failed while it computed the graph's constants."),
    Phrase(rf"(?P<type>Expand): Incompatible Tensor shape (?P<left>{_DIMS}).*(?P<right>{_DIMS})",
           "An Expand would turn shape {left} into {right}."),
    Phrase(r"(?P<type>Slice): Step \((?P<step>-\d+)\)", "Aidge refuses a Slice with step {step}."),
    Phrase(r"Reflect padding requires", "Aidge refuses the sizes of a reflecting Pad."),
    Phrase(r"export concat: axis_size", "The inputs of a Concat arrive in different layouts."),
    Phrase(rf"Incompatible Tensor shape for (?P<type>\w+) Operation: (?P<left>{_DIMS}).*?"
           rf"(?P<right>{_DIMS})",
           "The operands of a {op} have shapes that do not fit, {left} and {right}."),
    Phrase(r"(?P<type>Resize)\.py.*\n.*should have the same",
           "Aidge's Resize changes only height and width, and this one changes another axis."),
    Phrase(r"(?P<type>Where)\.py.*\n.*should have the same shape",
           "Aidge's Where takes only operands of one shape."),
    Phrase(r"(?i)(?:Cannot \w+ (?:\w+ with )?inputs|inputs) (?:with|of|should have|must have) "
           r"(?:two different|the same) data ?type|DataType should be the same|Wrong data type"
           r"|the same data ?type|dtype\(\) ==|must be Boolean|Expected boolean data type",
           "The operands of a node do not have the types that Aidge needs there."),
    Phrase(r"Dimension mismatch for input|Cannot squeeze dimension|Reshape requires matching size"
           r"|Wrong (?:number of dimensions|weight Tensor dimension|grid size|bias size|input)"
           r"|Cannot set DataFormat|Every input must have the same DataFormat|Permutation vector"
           r"|(?i:axis .*out of bounds)|attribute axis .* should be|'Axis' attribute not"
           r"|Incom(?:p)?atible dimensions|Bad dimension|different number of dimensions"
           r"|needs at least a \d dimensions|axis -?\d+ is out of range|ROI .* out of bounds"
           r"|Assertion failed: .*\b(?:dims|nbDims)\(\)(?!\.empty).*operator[/\\](?!FC)",
           "A tensor reaches a node with other axes than that node expects."),
    Phrase(r"without a known input rank|[Dd]ims must (?:be|have been) forwarded|not forwarded yet"
           r"|No input associated|Missing input#|dims\(\)\.empty\(\)|No memory plane found",
           "Aidge could not work out the size of a tensor."),
    Phrase(r"\((?:Sizes|Scales)\) data type", "A Resize is given sizes that the model computes."),
    Phrase(r"Overflow when unpacking", "Aidge's importer cannot read a large integer in a weight."),
    Phrase(r"Unsupported python type passed to Tensor|Unsupported (?:NumPy dtype|ONNX TensorProto)"
           r"|has no Aidge equivalent",
           "Aidge's importer cannot read the type of a weight, such as int4 or text."),
    Phrase(r"Unsupported .*aidge datatype",
           "A tensor has a type that Aidge's C++ export does not have."),
    Phrase(r"Unsupported (?:padding|interpolation|coordinate transformation) mode",
           "Aidge's kernel does not have the mode that this node asks for."),
    Phrase(r"(?P<type>Conv) with input of dim (?P<rank>\d+) is not supported",
           "Aidge has no Conv kernel for {rank} axes."),
    Phrase(r"Error when creating config file for \S*?\[(?P<type>\w+)\]",
           "Aidge could not write the settings of a {op} node."),
    Phrase(r"Assertion failed: nbInputFeatures == inChannels",
           "A dense layer is given another number of values than its weights are for."),
    Phrase(r"error: redefinition of '(?:[^']* )?(?P<name>[A-Za-z_]\w+)",
           "The generated C++ defines {name} twice."),
    Phrase(r"error: no matching function for call to '(?P<name>\w+)_forward",
           "The generated call to Aidge's {name} kernel does not compile."),
    Phrase(r"(?:export|dnn)\S*:\d+:\d+: error: (?P<what>.{1,120})",
           "The generated C++ does not compile: {what}"),
    Phrase(r"Assertion (?:failed: )?[`']?(?P<check>.{1,160}?)'?(?: in \S+\.[ch]pp:\d+| failed)",
           "One of Aidge's own checks failed: {check}."),
)  # fmt: skip

SIGNAL_WORDS = {
    "SIGSEGV": "an invalid memory access",
    "SIGBUS": "an invalid memory access",
    "SIGFPE": "a division by zero",
    "SIGABRT": "an abort",
}

# Tried in order on Aidge's notices, warnings and errors that no finding cites.
NOISE_PHRASES = (
    Phrase(r"Assertion failed", "Aidge's assertions, which repeat its errors"),
    Phrase(r"Unable to forward dimensions", "lists of nodes whose size was not known yet"),
    Phrase(r"is a duplicate, renaming", "duplicate node names, which Aidge renamed"),
    Phrase(r"ignoring non-empty", "notices that an input overrides an attribute"),
    Phrase(r"'default' dformat", "warnings about tensors with no layout tag"),
)
