"""A recipe's tables for the model and for selection. They load without scikit-learn or SciPy."""
