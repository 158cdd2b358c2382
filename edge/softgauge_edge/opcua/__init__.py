"""The OPC UA adapter. It only reads from the plant."""
