"""The `softgauge-edge` command."""

from softgauge_edge.terminal.commandline import Program

main = Program(
    "softgauge-edge",
    "softgauge_edge.commands",
    [
        "run",
        "check",
        "browse",
        "trust",
        "status",
        "correction",
        "reference",
        "export",
        "explain",
        "reload",
        "try",
        "promote",
        "rollback",
        "workbench",
    ],
    help="Run soft sensors on a gateway: read OPC UA, and give estimates over MQTT, OPC UA or Modbus.",
)
