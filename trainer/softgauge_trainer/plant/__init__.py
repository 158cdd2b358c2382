"""A simulated 1000 MW coal unit, an OPC UA server that plays it, and the demo that runs on both."""
