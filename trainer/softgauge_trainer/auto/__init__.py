"""Stacking: the members of the default model, and their weights.

Members are compared on forward-chaining folds, with a gap as long as their lags. Each kind is tried with and
without an allowance for drift, and in each scope that the search left. The weights are not negative, sum to
1, and are averaged over resamplings of the folds. A member with a wrong sign gets none.
"""
