"""How any table of a TOML file is read, and the kinds of value that several tables share."""
