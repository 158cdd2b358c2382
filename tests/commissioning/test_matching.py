import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.commissioning.matching import Matcher, Variable, search, spelling
from softgauge_edge.commissioning.units import conversion

PLANT = [
    Variable("load", ("Boiler", "Load"), "Unit1.Boiler.Load"),
    Variable("nox a", ("ScrA", "InletNox"), "ScrA.InletNox"),
    Variable("nox b", ("ScrB", "InletNox"), "ScrB.InletNox"),
    Variable("ph a", ("FGD", "SLURRY_PH_A")),
    Variable("mill 12", ("Mills", "Mill12")),
    Variable("steam", ("DCS", "10LBA10CT001"), "10LBA10CT001", "Main steam temperature"),
    Variable("氧量", ("锅炉", "烟气含氧量")),
]


@pytest.mark.parametrize(
    ("tag", "same", "nearest"),
    [
        ("Boiler load", ["load"], []),
        ("UNIT1_BOILER_LOAD", ["load"], []),
        ("SCR A inlet NOx", ["nox a"], []),
        ("Slurry pH A", ["ph a"], []),
        ("main steam temperature", ["steam"], []),
        ("烟气含氧量", ["氧量"], []),
        ("Inlet NOx", ["nox a", "nox b"], []),
        ("Inlet NOx B", [], ["nox b"]),
        ("Slurry pH B", [], ["ph a"]),
        ("Slurry pH", [], ["ph a"]),
        ("Steam temp", [], ["steam"]),
        ("含氧量", [], ["氧量"]),
        ("Mill 1.2", [], []),
        ("Condenser vacuum", [], []),
        ("???", [], []),
    ],
)
def test_only_the_same_name_is_a_match(tag, same, nearest):
    match = Matcher(PLANT).match(tag)
    assert [variable.node for variable in match.same] == same
    assert [variable.node for variable in match.near[:1]] == nearest


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=20).filter(spelling))
def test_name_on_both_sides_never_gives_one_match(name):
    sides = [Variable(side, (side, name)) for side in "AB"]
    assert Matcher(sides).match(name).same == sides


def test_search_needs_every_word_in_any_order():
    assert [variable.node for variable in search(PLANT, "nox inlet")] == ["nox a", "nox b"]
    assert [variable.node for variable in search(PLANT, "steam 10lba")] == ["steam"]
    assert search(PLANT, "steam nox") == []


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [(212, "°F", "℃", 100), (20, "degC", "K", 293.15), (10, "kg/s", "t/h", 36), (1, "MPa", "bar", 10)],
)
def test_units_convert(value, source, target, expected):
    scale, offset = conversion(source, target)
    assert value * scale + offset == pytest.approx(expected)


def test_units_of_different_quantities_do_not_convert():
    assert conversion("MW", "kPa") is None
    assert conversion("mg/m³", "mg/Nm3") is None
