"""Files that appear whole or not at all, and the folder in which the gateway keeps its state."""
