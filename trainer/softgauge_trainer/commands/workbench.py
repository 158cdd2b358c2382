"""`softgauge workbench`."""

from pathlib import Path

import click


@click.command("workbench")
@click.argument("folder", type=Path, default=Path())
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(folder: Path, port: int, no_browser: bool) -> None:
    """Do all this in the browser, from an export to a running sensor.

    It works on the files in FOLDER, by default this one, and answers on this computer alone.
    """
    import webbrowser

    from softgauge_trainer.workbench.server import serving

    with serving(folder, port) as (address, serve):
        click.echo(f"The workbench is at {address}\nKeep this window open while you work. Ctrl-C stops it.")
        if not no_browser:
            webbrowser.open(address)
        serve()
