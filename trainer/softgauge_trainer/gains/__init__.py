"""The plant's true response to the inputs that it moves, and what follows from it."""
