"""Time widemargin beside its peers on public data."""
