"""Simulated lives of a gateway: python -m benchmarks.lives [--lives N] [--first-seed N] [--faults]

Each life is checked after every step against the journal's four invariants; see tests/life/simulation.py. A
failure is printed as a program, with its seed. `--faults` shows that the simulation can fail: it puts back
faults that the gateway has had, one at a time, and counts the lives until each is found.
"""

import argparse
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

from softgauge_edge.engine.memory import Memory, SavedCells
from softgauge_edge.engine.references import book, saving
from softgauge_edge.engine.references.corrector import Corrector
from softgauge_edge.journal.checkpoints import Checkpoints
from softgauge_edge.journal.rebuild import Rebuild
from softgauge_edge.record.recorder import Recorder
from softgauge_edge.service import deployment, lineage
from softgauge_edge.service.admission import Admission
from softgauge_edge.service.clockwork import Clockwork
from tests.life.simulation import Life, live

BATCH = 100
"""Lives from one seed."""
MOST_FOR_A_FAULT = 500


def changed(owner, name, change):
    """`change` gets the real function, and then its arguments."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **options: change(real, *arguments, **options))


def without_facts(load, memory, sensor, saved, *options):
    buffers = {name: cells for name, cells in saved.cells.items() if name not in saved.subjects}
    load(memory, sensor, SavedCells(buffers, {}), *options)


def ignoring_if_frozen(supply, corrector, time, sample):
    supply(corrector, time, None if corrector.frozen else sample)


def without_entries(advance, admission, stop):
    for rebuild in admission.rebuilds:
        rebuild._read_entries = lambda: None
    advance(admission, stop)


def deleting(use, recorder, tapes, size):
    for path in recorder.record.folder.glob("*") if not size else ():
        path.unlink()
    use(recorder, tapes, size)


def faults():
    return {
        "A restart forgets a jumped or frozen input": [changed(Memory, "load", without_facts)],
        "A swap drops a standing alarm": [patch.object(saving, "_INHERITED", {"tick"})],
        "A late result cannot contradict a frozen correction": [
            changed(Corrector, "supply", ignoring_if_frozen)
        ],
        "An accept discards the result that was held back": [
            patch.object(book, "_accept_until", lambda *_: None)
        ],
        "An order during a reload is undone": [changed(Admission, "advance", without_entries)],
        "Sensors are known by their names alone": [
            patch.object(lineage, "_LIKENESSES", lineage._LIKENESSES[4:])
        ],
        "A size of 0 deletes the record": [changed(Recorder, "use", deleting)],
        "A damaged list of sensors loses a correction": [
            patch.object(Checkpoints, "newest", lambda *_, **__: [])
        ],
        "A clock that is behind is believed": [patch.object(Clockwork, "start", lambda *_: None)],
        "An archived model cannot be explained": [patch.object(deployment, "keep_model", lambda *_: True)],
        "A kill loses what the last checkpoint lacks": [patch.object(Rebuild, "blocks", lambda *_: iter(()))],
        "A kill loses the last minute's readings": [patch.object(Recorder, "recover", lambda _: None)],
    }


def lives_until_found(name):
    begun = []
    with ExitStack() as stack:
        for fault in [
            *faults()[name],
            changed(Life, "teardown", lambda end, life: (begun.append(1), end(life))),
        ]:
            stack.enter_context(fault)
        try:
            live(MOST_FOR_A_FAULT, 0, shrink=False)
        except Exception as error:
            return f"found in life {len(begun)}, by {traceback.extract_tb(error.__traceback__)[-1].name}"
    return f"not found in {len(begun)} lives"


def failure(seed):
    try:
        live(BATCH, seed)
    except Exception as error:
        return "\n".join([f"Seed {seed}: {error!r}", *getattr(error, "__notes__", ())])
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--faults", action="store_true")
    options, began, failures = parser.parse_args(), time.monotonic(), 0
    with ProcessPoolExecutor(options.workers) as pool:
        if options.faults:
            for name, found in zip(faults(), pool.map(lives_until_found, faults()), strict=True):
                print(f"{name}: {found}", flush=True)
            return
        seeds = range(options.first_seed, options.first_seed + options.lives // BATCH)
        for done, failed in enumerate(pool.map(failure, seeds), 1):
            failures += bool(failed)
            print(failed or f"{done * BATCH:,} lives in {time.monotonic() - began:.0f} s", flush=True)
    print(f"{failures} of {len(seeds)} seeds broke an invariant.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
