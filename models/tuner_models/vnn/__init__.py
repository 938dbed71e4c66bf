"""Graph filters over a covariance or precision matrix."""
