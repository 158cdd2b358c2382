"""The workbench's addresses, a module for each group of pages. `answers.py` has what they all speak."""
