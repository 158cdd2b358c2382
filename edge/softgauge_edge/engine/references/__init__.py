"""References: measurements of the target that correct a running sensor.

Theory of operation
-------------------
A reference is an analyser's reading, a laboratory's result or a spot check. Its life has five steps.

1. `intake` reads it from a tag, and decides whether it is new and trusted. Or `Corrector.offer` brings it.
2. It waits until it is due, so that a replay knows no more than a gateway would.
3. `past` gives what the engine saw at its sampling time: the estimate, and how doubtful the inputs were.
4. `bias_filter` learns from the difference. It holds back an implausible one until the next confirms it, and
   latches an alarm while the references and the model stay apart.
5. On every tick the filter's forecast corrects the estimate and sizes the model's own half-width. `stage`
   enters what is still unexplained in the error budget.

Sensors whose filters have one shape share a `bank` of arrays. An analyser's readings pass through it for all
of them at once. Occasional results go through the sensor's `corrector` into its `book`, of which the filter's
state is a function. So one can be amended, withdrawn or slotted in late, and another model can inherit them.

Time that passes without a reference lets the filter's weights wander. That is the sensor's ageing.
"""

from softgauge_edge.engine.references.corrector import Corrector, Standing
from softgauge_edge.engine.references.matching import WINDOW_COVERAGE
from softgauge_edge.engine.references.outcomes import EFFECTIVE, HEEDED, VERDICTS, Outcome

__all__ = ["EFFECTIVE", "HEEDED", "VERDICTS", "WINDOW_COVERAGE", "Corrector", "Outcome", "Standing"]
