"""One module for each `softgauge` command. Each imports its work only when run, so `--help` is quick."""
