"""The gateway as seen from outside: a read-only page, Prometheus metrics and a health check."""
