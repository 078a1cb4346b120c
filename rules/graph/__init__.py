"""The graph as rules see it: views, the builder, shapes, folding and ranges."""
