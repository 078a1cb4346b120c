from dataclasses import dataclass


@dataclass
class KernelCall:
    header: str


def kernel_call(*a):
    raise NotImplementedError
