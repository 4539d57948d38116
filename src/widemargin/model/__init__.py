"""Plain data that predicts."""
