"""From a history and a recipe to a tested sensor file. Start reading at `pipeline`."""
