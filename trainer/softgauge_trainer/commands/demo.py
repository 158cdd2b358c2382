"""`softgauge demo`: the whole product on one machine."""

from pathlib import Path

import click


@click.command("demo")
@click.option("--seconds", type=click.FloatRange(0), metavar="N", help="Stop N seconds after all six run.")
@click.option("--folder", type=click.Path(path_type=Path), help="For its files.  [default: softgauge-demo]")
@click.option("--workbench", is_flag=True, help="Open the workbench on it, once all six run.")
def command(seconds: float | None, folder: Path | None, workbench: bool) -> None:
    """Train six sensors on a simulated coal unit, and run them live.

    Runs the real gateway on loopback, serving MQTT, OPC UA and Modbus, and shows what an MQTT subscriber
    receives beside the true values. The files stay, for you to copy from.
    """
    from softgauge_trainer.plant.demo.session import run_demo
    from softgauge_trainer.plant.demo.workspace import choose_folder
    from softgauge_trainer.plant.stopping import run_until_stopped

    run_until_stopped(run_demo(choose_folder(folder), seconds, workbench))
