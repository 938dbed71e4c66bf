"""Pareto fronts of accuracy, exposure, fairness and sparsity for graph recommenders."""
