"""Benchmarks against peer frameworks. docs/benchmarks.md gives the method."""
