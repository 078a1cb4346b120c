"""The operators for which doctor has C++ kernels of its own."""

OWN_KERNELS = frozenset(
    """Sin Cos Tan Acos Atan Asinh Acosh Atanh Sinh Cosh Exp Floor Ceil Neg Mod TopK GridSample
    GatherElements GatherND ScatterElements ScatterND LSTM GRU RNN Clip Conv MaxPool AveragePool
    GlobalAveragePool Softmax""".split()
)
