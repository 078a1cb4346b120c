"""The layout rule, and its analysis for each way in which an exporter lays tensors out."""
