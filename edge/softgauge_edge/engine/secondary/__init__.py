"""A secondary measurement: a tag that mirrors the target, and is read sooner than the target's analyser.

Ammonia slip is one for outlet NOx. No model that is held to the plant's gain may read it, since it would take
part of the ammonia's effect. But the model's value implies what the tag should read, and the *innovation*,
which is the gap to that, is news of a disturbance. The innovation and the value go through a few high-pass
filters, whose weighted sum is added to the value until references take over. The sum settles at zero, so it
changes no gain, and the tag may drift.

Only references vouch for the tag, and they come late. So the sum is held within a limit, and counts only as
far as they have lately borne it out. The interval allows for the rest.
"""
