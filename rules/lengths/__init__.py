"""Tensors whose length depends on the data, as a buffer for the longest and a count.

Such a tensor is `Trim(buffer, counts)`. Each node that reads one is rewritten to work on the
buffer, which moves the Trim behind it, until only the outputs have one.
"""
