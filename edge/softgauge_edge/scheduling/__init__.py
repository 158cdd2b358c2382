"""The clock, tasks and threads, arranged so that nothing holds up a tick."""
