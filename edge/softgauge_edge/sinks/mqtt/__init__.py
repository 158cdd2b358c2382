"""Estimates out to an MQTT broker through an outbox, and references in. `publisher` is the way in."""
