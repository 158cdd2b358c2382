"""How both programs read their command line, and what they print."""
