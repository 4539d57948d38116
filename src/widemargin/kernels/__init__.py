"""Blocks `K[a, b]` and products `K[a, b] @ v` of a kernel matrix."""
