import pytest

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import MAX_BYTES, load_sensor, open_sensor
from softgauge_edge.sensor.spec import SelfTest
from tests.sensors import bias_reference, linear_graph


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 4}, "Upgrade softgauge"),
        ({"period": -1.0}, "metadata is damaged"),
        ({"tags": ()}, "not listed"),
        ({"self_test": None}, "no self-test"),
        ({"self_test": SelfTest(features=((1.0,),), values=(5.0,), tolerance=0.1)}, "failed its self-test"),
        ({"reference": bias_reference(every=10**7)}, "longer period"),
    ],
)
def test_a_faulty_file_is_refused_by_name(fields, message):
    with pytest.raises(InputError, match=rf"nox\.onnx is not a usable sensor file: .*{message}"):
        open_sensor(linear_graph({"a": 2.0}, **fields), "nox.onnx")


def test_a_cut_an_oversized_and_an_absent_file_are_refused(tmp_path):
    path = tmp_path / "nox.onnx"
    with pytest.raises(InputError, match="Cannot read"):
        load_sensor(path)
    path.write_bytes(linear_graph({"a": 2.0})[:-40])
    with pytest.raises(InputError, match="not a usable"):
        load_sensor(path)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        load_sensor(path)


def test_the_id_follows_the_content():
    ids = [open_sensor(linear_graph({"a": weight}), "s").id for weight in (1.0, 1.0, 2.0)]
    assert ids[0] == ids[1] != ids[2]
