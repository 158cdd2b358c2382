"""The sensor file: what it says about itself, and how it is opened safely."""
