"""From a saved log's bytes to its messages."""
