"""`softgauge-edge run`."""

import os
import signal
from pathlib import Path

import click


@click.command("run")
@click.argument("config", type=click.Path(path_type=Path))
def command(config: Path) -> None:
    """Run the sensors: read OPC UA, and give estimates over MQTT, OPC UA or Modbus.

    It runs until SIGTERM or Ctrl-C, and waits for a server or a broker that is down. SIGHUP loads the
    configuration and the sensor files again.
    """
    if hasattr(signal, "SIGHUP"):
        # A reload that is asked for during the start must not end the process.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # No matrix here is large enough for a pool of BLAS threads to earn its memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import asyncio

    from softgauge_edge.config import load_config
    from softgauge_edge.disk.statedir import holding
    from softgauge_edge.service.logs import start_logging

    settings = load_config(config)

    async def serve() -> None:
        from softgauge_edge.migration import open_journal
        from softgauge_edge.service.gateway import Gateway

        await Gateway(config, settings, open_journal).run()

    with holding(settings.state_dir):
        start_logging()
        asyncio.run(serve())
