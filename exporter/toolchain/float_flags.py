"""What the compiler may do with floating-point arithmetic."""

IEEE = "-fno-fast-math -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno"
"""Division, infinities, NaN and denormals stay exact. Sums may be regrouped, to vectorise."""
AS_WRITTEN = "-fno-fast-math -ffp-contract=off -fno-trapping-math -fno-math-errno"
"""For the tuned kernels, which are vectors already and say where a product is fused into a sum."""
AIDGES_OWN = "-ffast-math"
