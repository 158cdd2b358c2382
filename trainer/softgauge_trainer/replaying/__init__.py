"""A sensor run off the gateway, by the gateway's engine: over a history, or a tick at a time."""
