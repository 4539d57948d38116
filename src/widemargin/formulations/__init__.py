"""Turn a model into problems, and their solutions into a decision function."""
