"""Analysers that turn late, sluggish or early, as when a sample line clogs or a pump is changed.

Each reading then corrects an estimate that it does not measure. The errors change smoothly, so the bias
filter finds nothing wrong with them, and a loop on the sensor swings. But the reading still follows the
model's quick moves, at another distance. So a few *responses*, each a dead time and a lag, compete to
foretell it: the usual one that training found, and its rivals.

`responses` weighs the evidence of each reading, and `stage` adds it up and enters what follows from it.
"""
