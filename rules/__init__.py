"""Graph in, graph and records out: the engine, shapes, targets and the rule catalogue."""
