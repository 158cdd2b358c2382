"""The report that an engineer signs: a verdict, and one HTML page with the evidence for it."""
