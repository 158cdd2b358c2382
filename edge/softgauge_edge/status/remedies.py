"""What to do about a reason, or about a tag's state."""

_LOOK_AT_TAG = "Look at the tag's state. If that is good, a rule of the recipe rejects its value."

BY_REASON = {
    "imprecise": "The model cannot meet its tolerance here. Train it on better data, or raise `tolerance`.",
    "extrapolating": "Check the flagged tags. If the plant does run so, train again on data that show it.",
    "aged": "Enter a spot check with `softgauge-edge reference`, or train it again.",
    "reference_overdue": "See why no result arrives, or enter one with `softgauge-edge reference`. "
    "A frozen correction takes none.",
    "reference_disagrees": "Check the result and its sampling time. Amend it, or take another sample.",
    "mistimed": "Check the analyser's sample line, filter, pump and damping. If its new delay is to stay, "
    "train again with that `analyser_delay`, and check the loop's tuning.",
    "drift": "Check the analyser or the lab. If they were wrong, run `softgauge-edge correction --reset`. "
    "If they are right, run it with --accept, and train again.",
    "state_lost": "Check its inputs, then enter a result or run `softgauge-edge correction --accept`.",
    "refilling": "Wait: it passes once the lags have filled.",
    "unverified": _LOOK_AT_TAG,
    "outside_envelope": "Check that transmitter and its witnesses. If they are right, run `softgauge-edge "
    "correction --accept`, and train again.",
    "out_of_range": "Check the tag's node, unit and scale. At a new operating point, train again.",
    "probes_disagree": "Clean or calibrate the probes.",
    "jumped": "Look for a spike, a substitute value or a new calibration. If the tag is right, run "
    "`softgauge-edge correction --accept`.",
    "noisy": "Check the transmitter's wiring, its impulse lines and its damping.",
    "frozen": "Check the transmitter and its damping, and any deadband on the server.",
    "input_uncertain": "Mend the tag at its source, or the link if its values come late.",
    "held": _LOOK_AT_TAG,
    "riding_through": "If this outlasts a purge, check the analyser and its purge flag.",
    "model_failed": "Look for an absurd input with `softgauge-edge check`. If there is none, train again.",
    "analyser_lost": "Restore the analyser.",
    "unavailable": _LOOK_AT_TAG,
    "not_running": "If the unit does run, check the unit and scale of the tag in that condition.",
}

NO_SUCH_NODE = ("BadNodeIdUnknown", "BadNodeIdInvalid")
FIND_NODE = "Find the node with `softgauge-edge browse`, mend [tags], and reload."
NO_ROOM = "BadTooManyMonitoredItems"
MAKE_ROOM = "Raise the server's limits on subscriptions and monitored items, or map fewer tags."
_BY_DETAIL = {
    NO_ROOM: MAKE_ROOM,
    **dict.fromkeys(NO_SUCH_NODE, FIND_NODE),
    **dict.fromkeys(
        ("BadUserAccessDenied", "BadNotReadable"), "Let the gateway's user read it on the server."
    ),
    "BadWaitingForInitialData": "No value has come yet. If that lasts, run `softgauge-edge check`.",
    "no link": "Mend the link to its server.",
    "not a number": "Check that its node is the measurement itself, and holds a number.",
}


def for_tag(detail: str) -> str:
    return _BY_DETAIL.get(detail, "Check the transmitter, and its channel on the server.")
