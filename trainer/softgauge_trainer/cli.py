"""The `softgauge` command."""

from softgauge_edge.terminal.commandline import Program

main = Program(
    "softgauge",
    "softgauge_trainer.commands",
    [
        "workbench",
        "demo",
        "inspect",
        "select",
        "train",
        "predict",
        "evaluate",
        "compare",
        "explain",
        "whatif",
        "loop",
        "simulate",
        "pull",
    ],
    help="Train soft sensors on historian data, and export them for the gateway.",
)
