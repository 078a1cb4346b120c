"""What a program holds at once: the order of its layers, their strips, and the arena."""
