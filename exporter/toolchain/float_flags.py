"""What the compiler may do with floating-point arithmetic."""

IEEE = "-fno-fast-math -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno"
"""Division, infinities, NaN and denormals stay exact. Sums may be regrouped, to vectorise."""
AIDGES_OWN = "-ffast-math"
