"""What the compiler may do with floating-point arithmetic."""

IEEE = "-fno-fast-math -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno"
"""Division, infinities, NaN and denormals stay exact. Regrouping sums needs the third and fourth."""
AIDGES_OWN = "-ffast-math"
