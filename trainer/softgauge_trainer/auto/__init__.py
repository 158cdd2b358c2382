"""What `train` works out when it is not told: which inputs, their dynamics, and a blend of models."""
