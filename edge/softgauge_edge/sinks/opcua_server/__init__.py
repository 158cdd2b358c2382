"""The read-only OPC UA server for the estimates."""
