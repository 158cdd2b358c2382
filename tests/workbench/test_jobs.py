"""A job's process."""

import atexit
import time

from softgauge_trainer.workbench.jobs import Job, JobOutcome


def slow_to_end(progress, mark):
    atexit.register(mark.touch)
    atexit.register(time.sleep, 0.3)
    return JobOutcome("Done.")


def test_a_job_that_is_done_clears_up_undisturbed_and_prints_nothing(tmp_path, capfd):
    assert Job(1, "Work", "work").apart(slow_to_end, tmp_path / "cleared").text == "Done."
    assert (tmp_path / "cleared").exists() and capfd.readouterr().err == ""
