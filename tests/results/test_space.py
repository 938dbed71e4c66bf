import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.driving import plan_for
from tuner.results.budget import Budget
from tuner.results.space import Space, assign, between, spell
from tuner_models import BY_NAME_ONLY, MODELS
from tuner_models.base import Choice, Range, Shape


def lightgcn(*lines):
    return assign([Space.of("lightgcn")], lines)[0]


def test_set_fixes_a_value_or_replaces_a_range():
    space = lightgcn("lightgcn.lr=1e-3", "dim=[8, 16]", "layers=2..3", "epochs=1..9:log")
    assert space.fixed == {"lr": 1e-3} and "lr" not in space.searched
    assert space.searched["dim"] == Choice(8, 16)
    assert space.searched["layers"] == Range(2, 3)
    assert space.searched["epochs"] == Range(1, 9, log=True)
    assert lightgcn("lr=1e-4..1").searched["lr"] == Range(1e-4, 1.0, log=True)
    assert lightgcn("lr=0.1", "lr=0.2").fixed == {"lr": 0.2}


def test_defaults_are_moved_into_a_narrowed_space():
    defaults = lightgcn("lr=0.5..0.9", "dim=2,4").defaults()
    assert (defaults["lr"], defaults["dim"]) == (0.5, 4)


@pytest.mark.parametrize("name", MODELS)
def test_what_list_prints_reads_back_and_holds_the_defaults(name):
    space = Space.of(name)
    lines = [f"{key}={spell(mark)}" for key, mark in space.searched.items()]
    assert assign([space], lines) == [space]
    assert space.gridded().defaults() == space.defaults()


@given(st.integers(1, 50), st.integers(1, 5000), st.booleans(), st.floats(0, 1))
def test_a_step_along_a_whole_range_is_whole_and_inside(low, width, log, share):
    value = between(Range(low, low + width, log), share)
    assert isinstance(value, int) and low <= value <= low + width


def test_default_models_suit_the_objectives_with_closed_forms_first():
    plan = plan_for(objectives="ndcg,sparsity")
    names = [space.name for space in plan.spaces]
    assert set(names) - {"vnn"} == {"ease", "rp3beta", "itemknn", "userknn"}
    assert any("lightgcn" in note and "cannot produce sparsity" in note for note in plan.notes)
    trained = [space.trained for space in plan_for().spaces]
    assert trained == sorted(trained) and not trained[0] and trained[-1]
    assert plan_for(objectives="rmse").baseline == "biases"


def test_batches_and_rates_grow_with_the_data_unless_one_is_set():
    small, large = Shape(1000, 1000, 200_000), Shape(30_000, 40_000, 730_000)
    assert lightgcn().suited(small) == lightgcn()
    grown = lightgcn("dim=32").suited(large)
    assert (grown.defaults()["batch"], grown.defaults()["lr"]) == (32768, 0.04)
    assert grown.searched["batch"] == (8192, 32768, 131072)
    assert Space.of("bprmf").suited(large).start == {"batch": 32768}
    assert Space.of("bprmf").suited(Shape(1, 1, 10**8)).start == {"batch": 65536}
    stored = Space.restore(lightgcn().describe())
    for kept in stored, lightgcn("lr=0.001"), lightgcn("batch=512,2048,8192"), Space.of("gfcf"):
        assert kept.suited(large) == kept


def test_ease_is_sparse_on_large_data_unless_it_is_set():
    large, (exact,) = Shape(30_000, 40_000, 730_000), assign([Space.of("ease")], ["neighbours=0"])
    assert Space.of("ease").suited(large).start == {"neighbours": 100}
    assert exact.suited(large) == exact


def test_a_portfolio_keeps_to_the_space():
    small = Shape(1000, 1000, 20_000)
    assert lightgcn("dim=32").portfolio(small)[0]["loss"] == "softmax"
    assert not lightgcn("loss=bpr").portfolio(small) + lightgcn("layers=3..4").portfolio(small)


@pytest.mark.parametrize(
    ("line", "added"),
    [("epochs=5", set()), ("ngcf.lr=0.01", {"ngcf"}), ("intents=2", {"dgcf"})],
)
def test_a_model_that_is_left_out_is_searched_if_a_setting_is_meant_for_it(line, added):
    assert {space.name for space in plan_for(set=[line]).spaces} & set(BY_NAME_ONLY) == added


def test_no_trial_may_eat_a_time_budget():
    assert Budget(seconds=80).share(slots=2, turns=16) == 10
    assert Budget(seconds=80).share(slots=2, turns=2) == 20
    assert Budget(trials=1, seconds=80).share(slots=2, turns=16) == 80
    assert Budget(trials=9).share(slots=2, turns=16) is None
    assert plan_for().budget == Budget(seconds=90)
