"""The runner gives the same counts however the work is shared out, stopped or resumed."""

import json
from dataclasses import replace

import pytest
from pandas.testing import assert_frame_equal

from icpbook import comparison, full, gaussian, logistic
from icpbook.runner import Part, run, stream

CALLS = []


def draw(number, seed):
    CALLS.append(number)
    return [{"number": number, "value": int(stream(seed, number).integers(2**40))}]


def part(numbers=range(5), seed=0):
    units = [{"number": number, "seed": seed} for number in numbers]
    return Part("draws", draw, units, lambda: [0.5], [draw])


@pytest.fixture(autouse=True)
def forget_calls():
    CALLS.clear()


def small_studies():
    return logistic.parts([1, 3], [100], runs=3) + comparison.parts(2, runs=3)[1:]


def test_processes_and_a_dask_cluster_give_the_counts_of_one_worker():
    from dask.distributed import LocalCluster

    alone = run(small_studies())
    assert alone["equal"].sum() > 0
    assert_frame_equal(run(small_studies(), workers=2), alone)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert_frame_equal(run(small_studies(), cluster=cluster.scheduler_address), alone)
        assert cluster.scheduler.n_tasks >= sum(len(part.units) for part in small_studies())


def test_a_unit_does_not_depend_on_the_others_or_on_their_order():
    forwards, backwards = (run(logistic.parts(order, [100], runs=3)) for order in ([1, 3], [3, 1]))
    keys = ["scenario", "environments", "test"]
    assert_frame_equal(*(counts.set_index(keys).sort_index() for counts in (forwards, backwards)))


def test_keys_that_differ_only_by_a_final_zero_have_different_streams():
    assert len({stream(0, *key).random() for key in [(), (0,), (1,), (1, 0), (1, 0, 0)]}) == 5


def test_a_stopped_run_resumes_where_it_was(tmp_path):
    def stopping(number, seed):
        if number == 3:
            raise KeyboardInterrupt
        return draw(number, seed)

    with pytest.raises(KeyboardInterrupt):
        run([replace(part(), count=stopping)], tmp_path)
    resumed = run([part()], tmp_path)
    assert CALLS == [0, 1, 2, 3, 4]
    assert_frame_equal(resumed, run([part()]))


def test_a_run_stopped_while_writing_leaves_no_checkpoint(tmp_path, monkeypatch):
    def stop(*paths):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.replace", stop)
        run([part([0])], tmp_path)
    assert not list(tmp_path.glob("*.json"))
    run([part([0])], tmp_path)
    assert CALLS == [0, 0]


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_checkpoint_cut_short_is_made_again(tmp_path, kept):
    whole = run([part([0])], tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text()[:kept])
    assert_frame_equal(run([part([0])], tmp_path), whole)
    assert json.loads(path.read_text()) == whole.to_dict("records")


@pytest.mark.parametrize(
    "changed",
    [
        part([0], seed=1),
        replace(part([0]), canary=lambda: [0.501]),
        replace(part([0]), design=[part]),
    ],
    ids=["parameter", "canary", "design"],
)
def test_an_outdated_checkpoint_is_not_used(tmp_path, changed):
    run([part([0])], tmp_path)
    run([part([0])], tmp_path)
    assert CALLS == [0]
    run([changed], tmp_path)
    assert CALLS == [0, 0]


def test_a_change_to_one_test_outdates_only_its_own_family():
    changed = comparison.TESTS | {"default": {"default": "deviance"}}
    pairs = zip(comparison.parts()[1:], comparison.parts(tests=changed)[1:], strict=True)
    moved = [old.name for old, new in pairs if old.fingerprint() != new.fingerprint()]
    assert moved == ["gaussian-default"]


def test_a_change_to_the_sampler_outdates_the_checkpoints(monkeypatch):
    pooled = comparison.parts()[1]
    before = pooled.fingerprint()
    monkeypatch.setattr(
        gaussian.SEM, "sample_array", lambda sem, n, rng: rng.normal(size=(n, len(sem.observed)))
    )
    assert pooled.fingerprint() != before


def test_misspelt_studies_and_parameters_are_errors(capsys):
    with pytest.raises(SystemExit):
        full.main(["logistc"])
    assert "no study 'logistc'" in capsys.readouterr().err
    with pytest.raises(TypeError, match="alhpa"):
        full.compute("logistic", alhpa=0.2)


def test_the_command_writes_the_counts_that_the_book_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(full, "RESULTS", tmp_path)
    monkeypatch.setattr(full, "CHECKPOINTS", tmp_path / "checkpoints")
    monkeypatch.setattr(full, "STUDIES", {"toy": lambda: [part()]})
    full.main(["--workers", "1"])
    assert_frame_equal(full.committed("toy"), run([part()]))
