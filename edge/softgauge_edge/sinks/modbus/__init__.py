"""The Modbus TCP server, from which a controller reads the estimates."""
