"""A report or an explanation, written out for a person or for a tool."""
