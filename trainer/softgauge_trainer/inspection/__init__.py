"""What `inspect` says about a history and about a sensor file."""
