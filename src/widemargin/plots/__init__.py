"""Drawings on Matplotlib axes."""
