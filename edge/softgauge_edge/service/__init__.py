"""The running gateway: the engine, driven by the OPC UA link and the clock. Start reading at `gateway`."""
