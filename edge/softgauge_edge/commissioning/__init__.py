"""From a sensor file to a configuration that works: `softgauge-edge browse` and `check`."""
