"""Solvers for linear and low-rank models, whose unknown is a vector of weights."""
