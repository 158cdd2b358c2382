"""What an engineer says about a sensor, and the file that holds it."""
