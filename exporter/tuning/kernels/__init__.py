"""The tuned kernels, beside the Python that writes the calls to each."""
