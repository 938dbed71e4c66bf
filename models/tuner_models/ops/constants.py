"""Numbers on which the CPU and CUDA kernels must agree."""

# SplitMix64 (Steele, Lea and Flood, 2014): the increment, and the two multipliers of its mixer.
GOLDEN = 0x9E3779B97F4A7C15
MIX = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)

SHORTEST = 1e-12  # a shorter row is not stretched to unit length
STREAMS = 32  # that torch has for each GPU, and hands out in rotation
