"""Aidge's and the compiler's errors in plain words. Which rule each belongs to is the rule's own
`symptom`; only troubles that no model causes are given their advice here."""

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
    Phrase(r'key: "export_cpp" for registrable object N5Aidge\d+(?P<type>\w+?)_Op',
           _NO_KERNEL, True),
    Phrase(r'key: "export_cpp" for registrable object class Aidge::(?P<type>\w+?)_Op',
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
    Phrase(r"Select input out of range", "Aidge failed while it computed the graph's constants."),
    Phrase(rf"(?P<type>Expand): Incompatible Tensor shape (?P<left>{_DIMS}).*(?P<right>{_DIMS})",
           "An Expand would turn shape {left} into {right}."),
    Phrase(r"(?P<type>Slice): Step \((?P<step>-\d+)\)", "Aidge refuses a Slice with step {step}."),
    Phrase(r"Reflect padding requires", "Aidge refuses the sizes of a reflecting Pad."),
    Phrase(r"export concat: axis_size", "The inputs of a Concat arrive in different layouts."),
    Phrase(r"error: redefinition of '(?:[^']* )?(?P<name>[A-Za-z_]\w+)",
           "The generated C++ defines {name} twice."),
    Phrase(r"error: no matching function for call to '(?P<name>\w+)_forward",
           "The generated call to Aidge's {name} kernel does not compile."),
)  # fmt: skip

MACHINE_PHRASES = (
    Phrase(r"No module named '(?P<name>aidge_\w+)", "this Python cannot import {name}",
           advice="install Aidge in the environment that runs the script: pip install "
           "aidge-core aidge-onnx aidge-export-cpp aidge-backend-cpu"),
    Phrase(r'registrar key: "cpu"', "Aidge's CPU backend is not loaded, or lacks an operator",
           advice="add `import aidge_backend_cpu` to the script; if it is there, use `doctor fix`"),
    Phrase(r"Killed signal terminated program cc1plus|cc1plus: out of memory",
           "the compiler was killed, most often for lack of memory",
           advice="Aidge writes weights as C++ text; `doctor fix` stores them as raw files"),
    Phrase(r"MemoryError|std::bad_alloc", "the process ran out of memory",
           advice="free some memory, or export on a larger machine"),
    Phrase(r"^SIGKILL", "the process was killed from outside, most often for lack of memory",
           advice="check `dmesg`, and the job's memory and time limits"),
    Phrase(r"^SIGILL", "the program uses instructions that this processor lacks",
           advice="Aidge builds with -march=native: build on the board, or drop that flag"),
    Phrase(r"error: .*(?:'native'.*-march|-march=native)",
           "a cross compiler was given -march=native",
           advice="remove that flag from the generated CMakeLists.txt"),
    Phrase(r"(?P<name>[\w-]{1,40}\+\+): (?:command not found|not found|No such file)",
           "the compiler {name} is not installed", advice="install it, then build again"),
    Phrase(r"multiple definition of .model_forward", "two exports are linked into one program",
           advice="every export defines model_forward; `doctor fix --name` gives each its own"),
    Phrase(r"No space left on device", "the disk is full", advice="free some space and run again"),
    Phrase(r"DecodeError: .*(?:parsing|[Ww]ire|Truncated)", "the file is not a whole ONNX model",
           advice="copy or download it again; it may be cut short, or a Git LFS pointer"),
    Phrase(r"No such file or directory: '(?P<name>[^']*\.onnx)'", "{name} does not exist",
           advice="check the path, which is relative to the folder that the script runs in"),
    Phrase(r"(?m)^KeyboardInterrupt", "the run was interrupted", advice="run it again"),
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
