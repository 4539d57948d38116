"""scikit-learn's API over the engine."""
