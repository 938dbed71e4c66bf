"""Benchmarks against peer frameworks. docs/internals/benchmarks.md gives the method."""
