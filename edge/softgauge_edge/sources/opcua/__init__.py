"""The OPC UA adapter. It only reads from the plant."""

import logging

# asyncua logs whole requests, login tokens included, and a traceback for each fault that we report in a line.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)
