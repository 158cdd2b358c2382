"""The workbench: the commands' work, in a browser on the engineer's own computer.

The folder is the truth. Each page reads the ordinary files afresh, calls what the commands call, and writes
the ordinary files. What is held in memory is a cache, a running job or a password. A gateway is reached by
running its own commands on it.

`server.py` is the frame, and `pages/` has the addresses. The other modules know nothing of the web.
"""
