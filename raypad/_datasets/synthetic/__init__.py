"""Fictitious cards and attacks on them, for the demo, checks and benchmarks."""
