"""Random lives of a gateway, checked after every step against the journal's four invariants.

They are Replay, No amnesia, Acknowledged is kept and Any order, as docs/architecture.md states them.
Hypothesis draws the lives, shrinks one that fails, and prints it as a program. All the data is simulated.
"""

import json
import logging
import math
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pytest import approx

from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.journal import rebuild
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.rebuild import Origin, Rebuild
from softgauge_edge.journal.timeline import in_ticks
from softgauge_edge.record import drafts
from softgauge_edge.sensor import schedule
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.spec import Ageing, Correction, Feature
from softgauge_edge.service import deployment, gateway, keeper
from softgauge_edge.settings.durations import iso, to_ns
from tests.life.bench import Bench
from tests.life.machine import START
from tests.life.twin import PAST, Tick, Told, Twin
from tests.peers.opcua import node
from tests.sensors import bias_reference, budgeted, linear_graph, sized_input

PERIOD, STEPS = 10, 10
TAGS = ("a", "b", "c", "y")
SIDES = {"lab": "a", "gas": "b", "spot": "c"}
"""A sensor with lab results, one with an analyser and one with spot checks, and the tag that each reads."""
OFFSETS = (0.0, 0.0, 0.4)
"""Of each side's three models. The first two are equal, but for their files."""
NUMBERS = ("value", "lower", "upper")
YEAR = 365 * 86400
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None

PLANTS = [["lab"], ["gas"], ["spot"], ["lab", "spot"], ["gas", "lab"]]

sides = st.runner().flatmap(lambda life: st.sampled_from(list(life.wanted)))
variants, spans = st.sampled_from(range(len(OFFSETS))), st.sampled_from([1, 2, 4, 7, 12, 35])
ages = st.sampled_from([3, 0, 20, 45])
actions = st.sampled_from(["freeze", "unfreeze", "reset", "accept"])
errors = st.sampled_from([0.0, 0.4, -0.7, 2.9, 12.0])


@cache
def graph(side, variant):
    tag = SIDES[side]
    weights = {tag: 0.6, Feature(input=tag, lag=3, tau=2.0): 0.4}
    slow = Correction(variances=(0.3,), time_constants=(1e4,), noise=0.1, limit=50.0, drift=3.0)
    fast = Correction(variances=(0.3, 0.3), time_constants=(400.0, 30.0), noise=0.01, limit=50.0, drift=3.0)
    fields = budgeted(
        weights, inputs=[sized_input(tag, floor=0.01, leap=3.0)], ageing=Ageing(correction=slow)
    )
    if side == "lab":
        fields["reference"] = bias_reference(400, 3, window=3, correction=slow)
    elif side == "gas":
        fields |= {"reference": bias_reference(1, 1, ride_through=30, correction=fast), "rejoin": 3.0}
    return linear_graph(
        weights, OFFSETS[variant], period=float(PERIOD), figures={"variant": variant}, **fields
    )


@cache
def opened(data):
    return open_sensor(data, "a model")


def process(tag, tick):
    return 2 * math.sin(tick / 3 + TAGS.index(tag))


def true_target(side, tick):
    return 0.6 * process(SIDES[side], tick) + 0.3 * process(SIDES[side], tick - 5)


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.patch = Path(tempfile.mkdtemp(dir=IN_MEMORY)), pytest.MonkeyPatch()
        self.bench = bench = Bench(self.folder, self.patch, PERIOD, on_publish=self.published)
        # Short spans, so that a short life meets checkpoints, warm starts and results that come late.
        self.patch.setattr(keeper, "FEWEST_TICKS", 9)
        self.patch.setattr(keeper, "MOST_TICKS", 9)
        self.patch.setattr(rebuild, "LONGEST_WARM_UP", 40)
        self.patch.setattr(schedule, "PROMPT_TICKS", 2)
        self.patch.setattr(gateway, "HEARTBEAT", PERIOD)
        self.patch.setattr(deployment, "load_sensor", lambda path: opened(path.read_bytes()))
        logging.disable(logging.WARNING)
        self.running, self.reloading = None, None
        self.faults, self.swapped, self.damaged = {}, set(), ""
        bench.values = {tag: lambda tick, tag=tag: self.reading(tag, tick) for tag in TAGS}

    @initialize(plant=st.sampled_from(PLANTS))
    def commission(self, plant):
        self.wanted = {side: {"name": side, "model": 0, "candidate": None} for side in plant}
        columns = {tag: column for column, tag in enumerate(TAGS)}
        models = {
            (side, OFFSETS[v]): (opened(graph(side, v)), columns, columns if side == "gas" else {})
            for side in plant
            for v in (0, 2)
        }
        self.twin = Twin(models, START // PERIOD)
        self.labels, self.entered, self.unchecked, self.touched = {}, [], [], set()
        """The true tick and the time of each tick that can be named; results; and what is to check."""
        self.sampled = set()
        """A time names a result, so one that comes again after a step of the clock names no other tick."""
        self.batches, self.voids, self.set_back = {}, {}, 0
        self.unexplained = set()
        """Ticks whose readings have outlived a kill, and whose estimates have not."""
        self.boot()
        self.run(6)

    def teardown(self):
        self.bench.kill()
        self.patch.undo()
        logging.disable(logging.NOTSET)
        shutil.rmtree(self.folder)

    # The plant

    def reading(self, tag, tick):
        kind, since = self.faults.get(tag, ("", 0))
        healthy = true_target("gas", tick) + 0.05 * math.sin(tick**2) if tag == "y" else process(tag, tick)
        faulty = {
            "": healthy,
            "step": healthy + 6,
            "nudge": healthy + 2.4,
            "lost": math.nan,
            "frozen": round(math.sin(since), 2),
        }
        return round(faulty[kind], 3)

    @rule(
        tag=st.sampled_from(TAGS),
        kind=st.sampled_from(["step", "frozen", "lost", ""]),
        ticks=spans,
    )
    def fault(self, tag, kind, ticks):
        self.faults[tag] = kind, self.bench.tick
        self.run(ticks)

    @rule(ticks=spans)
    def run(self, ticks):
        self.bench.run(ticks)
        self.bench.settle()

    @precondition(lambda self: "gas" in self.wanted and "y" not in self.faults)
    @rule()
    def analyser_lies_a_little_for_long(self):
        self.fault("y", "nudge", 60)

    # People

    @precondition(lambda self: self.labels)
    @rule(side=sides, age=ages, error=errors, by_hand=st.booleans())
    def result(self, side, age, error, by_hand):
        numbers = [number for number in self.labels if number > self.next_number() - PAST + 100]
        if numbers:
            self.enter(side, numbers[max(len(numbers) - 1 - age, 0)], error, by_hand)

    @precondition(lambda self: self.entered)
    @rule(which=st.integers(0, 5), error=st.none() | errors)
    def amend_or_withdraw(self, which, error):
        side, number = self.entered[-1 - which % len(self.entered)]
        if number in self.labels and number > self.next_number() - PAST + 100:
            self.enter(side, number, error, by_hand=True)

    @precondition(lambda self: self.labels)
    @rule(side=sides, age=ages, first=actions, then=actions)
    def wild_result_between_orders(self, side, age, first, then):
        self.order(side, first)
        self.result(side, age, 12.0, by_hand=True)
        self.run(1)
        self.check()
        self.order(side, then)

    @rule(side=sides, action=actions)
    def order(self, side, action):
        number = self.next_number()
        result = self.bench.command("correction", self.running[side]["name"], f"--{action}")
        assert result.exit_code == 0, result.output
        self.twin.add(Told(number, side, action))
        if action == "accept":
            corrector = self.corrector(side)
            assert not corrector.standing().alarm
            assert "implausible" not in [result.verdict for result in corrector.book[-1:]]

    @precondition(lambda self: self.labels and not self.damaged)
    @rule(side=sides, age=ages)
    def explain(self, side, age):
        number = list(self.labels)[-1 - age % len(self.labels)]
        if number in self.unexplained:
            return
        batch, names = self.batches[number]
        result = self.bench.command(
            "explain", self.running[side]["name"], "--json", "--at", iso(self.labels[number][1])
        )
        assert result.exit_code == 0, result.output
        told, place = (
            json.loads(result.output),
            [channel.name for channel in batch.channels].index(names[side]["name"]),
        )
        assert (told["model"], told["quality"]) == (batch.channels[place].model, batch.quality[place])
        assert (told["value"] is None and math.isnan(batch.value[place])) or told["value"] == approx(
            batch.value[place]
        )
        assert "no copy" not in " ".join(told["notes"])

    def enter(self, side, number, error, by_hand):
        (tick, time), name = self.labels[number], self.running[side]["name"]
        value = None if error is None else round(true_target(side, tick) + error, 3)
        told = Told(self.next_number(), side, "result", number, value)
        if by_hand:
            given = ["--withdraw"] if value is None else [value]
            result = self.bench.command("reference", name, "--sampled", iso(time), *given)
            assert result.exit_code in (0, 1), result.output
            if self.damaged == "record" and "no estimate" in result.output:
                return
        elif (side, number) not in self.entered and self.damaged != "record":
            self.bench.offer(name, time, value)
        else:
            return
        self.twin.add(told)
        self.entered.append((side, number))
        self.sampled.add(time)
        self.touched.add(side)

    # The configuration

    @precondition(lambda self: not self.reloading and self.damaged != "record")
    @rule(side=sides, model=variants, candidate=st.none() | variants, ticks=st.sampled_from([0, 0, 3]))
    def swap(self, side, model, candidate, ticks):
        self.wanted[side] |= {"model": model, "candidate": candidate}
        self.reload(ticks)

    @precondition(lambda self: not self.reloading)
    @rule(side=sides, other=sides, record_off_first=st.sampled_from([False, False, True]))
    def rename(self, side, other, record_off_first):
        """To a new name, or in exchange for another sensor's."""
        if record_off_first:
            self.turn_the_record_off_and_on()
        one, two = self.wanted[side], self.wanted[other]
        one["name"], two["name"] = (two["name"], one["name"]) if side != other else [one["name"] + "'"] * 2
        self.reload(0)

    def turn_the_record_off_and_on(self):
        self.patch.setattr(gateway, "HEARTBEAT", PERIOD / 3)
        for size in (0, 512):
            self.bench.config["record"] = {"size_mb": size}
            self.bench.reload()
        self.patch.setattr(gateway, "HEARTBEAT", PERIOD)

    def reload(self, ticks):
        """It is still being prepared during the steps of the next so many ticks."""
        self.configure()
        self.reloading = self.bench.begin_reload(ticks)
        if not ticks:
            self.run(1)

    def configure(self):
        """Model files that are no longer named are archived."""
        tables = []
        for path in self.folder.glob("*.onnx"):
            path.unlink()
        for side, wanted in self.wanted.items():
            table = {"name": wanted["name"], "tags": {"y": node("y")} if side == "gas" else {}}
            for key in ("model", "candidate"):
                if wanted[key] is not None:
                    table[key] = f"{side}{wanted[key]}.onnx"
                    (self.folder / table[key]).write_bytes(graph(side, wanted[key]))
            tables.append(table)
        self.bench.config["sensors"] = tables

    def follow_configuration(self):
        self.replay = None
        for side, wanted in self.wanted.items():
            if self.running and self.running[side]["model"] != wanted["model"]:
                self.swapped.add(side)
        self.running, self.reloading = {side: dict(wanted) for side, wanted in self.wanted.items()}, None

    # The machine

    @rule(
        how=st.sampled_from(["stop", "kill", "cut_power"]),
        gap=st.sampled_from([0, 1, 3, 30, 300]),
        clock=st.sampled_from([0, 0, 0, -YEAR, -100, 3600]),
        damage=st.sampled_from(["", "", "", "journal.sqlite", "checkpoints.sqlite", "record"]),
    )
    def restart(self, how, gap, clock, damage):
        getattr(self.bench, how)()
        # A disk that is damaged as well as cut off may take anything with it.
        if damage and not (self.damaged or self.reloading or (how != "stop" and damage == "record")):
            self.damage(damage)
        self.forget_what_was_lost("doubt" if how == "cut_power" else "tick")
        self.bench.seconds += gap * PERIOD
        self.set_clock(clock)
        self.boot()
        self.run(2)

    @rule(seconds=st.sampled_from([0, -YEAR, -100, 100, 3600]))
    def clock_step(self, seconds):
        self.set_clock(seconds)
        self.run(2)

    @precondition(lambda self: self.labels and not self.reloading)
    @rule(side=sides, error=errors)
    def kill_once_a_result_is_acknowledged(self, side, error):
        number = next(number for number in self.labels if number > self.next_number() - PAST + 100)
        if (side, number) in self.entered or self.damaged == "record":
            return
        (tick, time), journal = self.labels[number], self.bench.journal
        value = round(true_target(side, tick) + error, 3)
        self.twin.add(Told(self.next_number(), side, "result", number, value))
        self.entered.append((side, number))
        self.sampled.add(time)
        self.bench.gateway._desk.offer(self.running[side]["name"], time, value)
        journal.recorder.flush()
        journal.recorder._writer.drain()
        journal._writer.drain()
        self.restart("cut_power", 0, self.bench.machine.clock_error, "")

    @precondition(lambda self: not self.reloading)
    @rule(ticks=st.sampled_from([1, 7]), killed=st.booleans())
    def full_disk(self, ticks, killed):
        with self.bench.machine.full_disk():
            self.run(ticks)
            self.check()
            if killed:
                self.bench.kill()
        if killed:
            self.forget_what_was_lost(None)
            self.boot()
        self.run(2)

    def boot(self):
        self.configure()
        self.bench.start()
        self.follow_configuration()

    def set_clock(self, error):
        if error < self.bench.machine.clock_error:
            self.labels = {}  # Their times may come again.
            self.set_back += self.bench.machine.clock_error - error
        self.bench.machine.clock_error = error

    def damage(self, name):
        self.damaged, path = name, self.folder / "state" / name
        for file in path.iterdir() if path.is_dir() else [path]:
            file.write_bytes(np.random.default_rng(0).bytes(file.stat().st_size))
        if name == "journal.sqlite":
            self.labels = {}  # The clock's steps are gone.

    def forget_what_was_lost(self, kept):
        """Ticks that never reached the disk are a gap for the twin too. Every tick or doubt may be `kept`."""
        journal = Journal(self.folder / "state", 0)
        published = end = max(sum(journal.record.end() or ()), journal.checkpoints.end()) // to_ns(PERIOD)
        for layout, table in drafts.left_in(journal.record.folder):
            end = max(end, int(table.times[-1]) // to_ns(PERIOD) + layout.skew)
        journal.close()
        ticks = [event.number for event in self.twin.tape if isinstance(event, Tick)]
        assert kept != "tick" or self.damaged or end >= ticks[-1]
        if kept and end in ticks and ticks[-1] > end:
            for key in self.keys().values():
                known, lost = (set(self.twin.estimate(key, number)[-1]) for number in (end, ticks[-1]))
                if key[0] not in self.swapped:
                    assert not list(filter(keeper._stands, lost - known))
        self.twin.rewind(lambda event: not isinstance(event, Tick) or event.number <= end)
        self.labels = {number: label for number, label in self.labels.items() if number <= end}
        self.unexplained |= set(range(max(published, self.twin.first) + 1, end + 1))

    # What is watched

    def published(self, batch):
        if self.reloading and self.reloading.done():
            self.follow_configuration()
        # Where a step of the clock leaves a gap of one tick, that tick comes out with the next.
        number = batch.time // to_ns(PERIOD) + in_ticks(self.bench.journal.timeline.skew, PERIOD)
        tick = self.bench.tick - (self.next_number() - number)
        for side in self.running:
            # The twin has no clock, so it is told which ticks a wrong one has counted.
            if (void := self.corrector(side).settings["void"][0].tolist()) != self.voids.get(side, [0, 0]):
                assert 0 < void[1] - void[0] <= self.set_back / PERIOD, side
                self.voids[side] = void
                self.twin.add(Told(number, side, "void", *void))
        self.twin.add(Tick(number, tuple(self.reading(tag, tick) for tag in TAGS)))
        if (time := batch.time // to_ns(PERIOD) * to_ns(PERIOD)) not in self.sampled:
            self.labels[number] = tick, time
        self.batches[number] = batch, self.running
        self.unchecked.append((number, batch, self.running, set(self.swapped)))

    def next_number(self):
        return self.bench.gateway._sensors.next_tick(PERIOD)

    def keys(self, running=None):
        return {side: (side, OFFSETS[each["model"]]) for side, each in (running or self.running).items()}

    def corrector(self, side):
        name = self.running[side]["name"]
        return self.bench.gateway._sensors.group_of[name].engine.correctors[name]

    @invariant()
    def check(self):
        if self.reloading and self.reloading.done():
            self.follow_configuration()
        assert not self.bench.gateway._refusal
        self.check_no_amnesia()
        self.check_acknowledged_is_kept()
        self.check_any_order()
        if self.unchecked and not self.damaged:
            self.check_replay()
        self.unchecked, self.touched = [], set()

    def check_no_amnesia(self):
        for number, batch, running, swapped in self.unchecked:
            for side, key in self.keys(running).items():
                at = [channel.name for channel in batch.channels].index(running[side]["name"])
                value, lower, upper, quality, reason, _ = self.twin.estimate(key, number)
                given = batch.value[at], batch.lower[at], batch.upper[at]
                where = side, number, batch.flags[at], reason
                if side not in swapped and not self.damaged:
                    assert all(map(same, given, (value, lower, upper))) and batch.reason[at] == reason, where
                assert QUALITIES.index(batch.quality[at]) >= quality, where
                if batch.quality[at] == "good":
                    assert given[1] <= value <= given[2], where
                    assert given[2] - given[1] >= 0.9 * (upper - lower), where

    def check_acknowledged_is_kept(self):
        for side, key in self.keys().items():
            ours, theirs = self.corrector(side), self.twin.corrector(key)
            assert ours.frozen == theirs.frozen, side
            standing = [
                [(r.tick, r.value) for r in each.book if r.sample is not None] for each in (ours, theirs)
            ]
            assert set(standing[1]) <= {(result.tick, result.value) for result in ours.book}, side
            assert set(standing[0]) <= set(standing[1]), side

    def check_any_order(self):
        for side in self.touched - {"gas"}:
            ours, theirs = self.corrector(side), self.twin.in_order_of_sampling(self.keys()[side])
            if not (ours.frozen or any(result.frozen for result in ours.book)):
                for field in ("weights", "covariance", "scale", "alarm", "taken"):
                    assert ours.state[field] == approx(theirs.state[field], abs=1e-3), (side, field)

    def check_replay(self):
        """A second engine follows the journal, from the first checkpoint since each sensor's last change."""
        if not self.replay:
            subjects = [self.bench.lookback.sensor(each["name"]).subject for each in self.running.values()]
            firsts = [checkpoint_of_last_change(self.bench.journal, subject) for subject in subjects]
            origins = [Origin(s, first.state.tick, first) for s, first in zip(subjects, firsts, strict=True)]
            self.replay = origins, Rebuild(self.bench.journal, origins)
        origins, again = self.replay
        for estimates in again.replay(self.next_number()):
            for row, at in np.ndindex(estimates.value.shape):
                name, number = origins[at].subject.name, estimates.first + row
                if number >= origins[at].tick:
                    batch, _ = self.batches[number]
                    place = [channel.name for channel in batch.channels].index(name)
                    for field in NUMBERS:
                        assert same(getattr(estimates, field)[row, at], getattr(batch, field)[place]), (
                            name,
                            number,
                        )
                    assert estimates.flags[row, at] == batch.flags[place], (name, number)
                    assert QUALITIES[estimates.quality[row, at]] == batch.quality[place], (name, number)


def same(one, other):
    return math.isclose(one, other, rel_tol=1e-7, abs_tol=1e-9) or (math.isnan(one) and math.isnan(other))


def checkpoint_of_last_change(journal, subject):
    change = journal.log.shelf.find(lineage=subject.lineage, kind="Change")[-1]
    keys = journal.checkpoints.shelf.find(change.id - 1, lineage=subject.lineage, kind=subject.run.identity)
    since = (each for each in map(journal.checkpoints.shelf.read, keys) if each.entry >= change.id)
    # If that of the change has made room, the oldest has nothing to fill its delay lines exactly.
    return next(since) if (first := next(since)).light else first


def live(lives, number, shrink=True):
    """Runs so many lives from the seed `number`, and raises the first failure."""
    options = settings(
        max_examples=lives,
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
    )
    with pytest.MonkeyPatch.context() as patch:
        # Hypothesis also draws the constants of whichever modules are imported, and a seed would not replay.
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        patch.setattr(providers, "CONSTANTS_CACHE", {})
        run_state_machine_as_test(seed(number)(lambda: Life()), settings=options)
