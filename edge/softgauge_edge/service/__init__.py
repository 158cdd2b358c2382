"""The running gateway: it drives the engine from the OPC UA link and the clock. Start reading at `gateway`."""
