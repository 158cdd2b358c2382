"""All that the engine was told, in order. What a gateway publishes is a function of this alone.

Theory of operation
-------------------
The journal has two parts. The ticks, with their readings and what was published, are in `record`. All else
is one of the `entries`: a result, an order, a change of model or name, a step of the clock. Each entry says
before which tick it took effect, and `effects` applies it, to the live engine and to any other alike.

A checkpoint is only a cache. `rebuild` makes a sensor of one and of the journal after it. It serves a start,
a new model, a late result, a refill and `explain`. A model that has no checkpoint of its own starts from its
predecessor's, and inherits what is the tags' and the target's.

Ticks are numbered on a `timeline` that never goes back, whatever is done to the clock. The audit log, and the
list of a sensor's `results`, are views of the entries. The `models` that the journal names are kept with it.
"""
