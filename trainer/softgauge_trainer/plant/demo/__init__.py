"""The whole product on one machine: history, training, a server, a broker, the gateway and a subscriber."""
