"""From a table to a model that has been tuned, calibrated and judged."""
