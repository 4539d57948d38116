"""Cross-validated search that shares its work between candidates."""
