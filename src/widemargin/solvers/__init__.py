"""Algorithms that take a problem and return its solution."""
