"""One module for each `softgauge-edge` command. Each imports its work only when run, so `--help` is quick."""
