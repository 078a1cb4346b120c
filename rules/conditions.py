"""What a target without doctor's kernels has to assume. Each ends the sentence "as long as ..."."""

SMALL_INTEGERS = "every integer in the model stays between -16,777,216 and 16,777,216"
FINITE_VALUES = "no value in the model is NaN, infinite or beyond 1e18"
