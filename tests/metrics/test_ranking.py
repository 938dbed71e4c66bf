from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, hstack

from tests.metrics import reference
from tuner_metrics import METRICS, ranking
from tuner_metrics.population import tail_membership
from tuner_metrics.ranking import RankingEvaluator

RANKING = tuple(
    name for name, metric in METRICS.items() if metric.task == "ranking" and not metric.by_provider
)


@dataclass
class Case:
    train: csr_array
    truth: csr_array
    items: torch.Tensor
    scores: torch.Tensor
    options: dict

    def evaluator(self, device="cpu"):
        return RankingEvaluator(self.train, self.truth, device=device, **self.options)

    def measure(self, names=None):
        evaluator = self.evaluator()
        values = evaluator.measure(self.items, self.scores, names or evaluator.names)
        return {name: value.tolist() for name, value in values.items()}


def make_case(seed, users=30, items=25, k=6, protocol="default", short=True, mask=True):
    """With zero ratings, unseen items, and users who lack a truth, a group or a full list."""
    rng = np.random.default_rng(seed)

    def ratings(present):
        matrix = csr_array(present.astype(np.float32))
        matrix.data[:] = rng.integers(0, 3, matrix.nnz)
        return matrix

    seen = rng.random((users, items)) < rng.random(items) ** 2
    seen[rng.integers(0, users, items), np.arange(items)] = True
    wanted = rng.random((users, items + 3)) < 0.6 * rng.random((users, 1)) - 0.1
    wanted[0, 0] = True
    train = ratings(seen)
    lists = rng.random((3, users, items)).argsort(2)[:, :, :8]
    scores = -np.sort(rng.normal(size=lists.shape), 2).astype(np.float32)
    if short:
        lengths = rng.integers(0, 12, (3, users, 1))
        lengths[:, 0] = 8
        empty = np.arange(lists.shape[2]) >= lengths
        lists[empty], scores[empty] = -1, -np.inf
    options = {
        "tail": tail_membership(train),
        "groups": rng.choice([-1, 0, 2, 7], users),
        "protocol": protocol,
        "k": k,
        "masked": ratings(rng.random((users, items + 2)) < 0.2) if mask else None,
    }
    return Case(train, ratings(wanted), torch.tensor(lists), torch.tensor(scores), options)


@settings(max_examples=150)
@given(
    st.builds(
        make_case,
        seed=st.integers(0, 10**6),
        users=st.integers(1, 30),
        items=st.integers(2, 25),
        k=st.integers(1, 10),
        protocol=st.sampled_from(["default", "audit"]),
        short=st.booleans(),
        mask=st.booleans(),
    )
)
def test_every_metric_matches_plain_python(case):
    measured = case.measure()
    for s, lists in enumerate(zip(case.items.tolist(), case.scores.tolist(), strict=True)):
        expected = reference.measure(*lists, case.train, case.truth, **case.options)
        ours = {name: values[s] for name, values in measured.items()}
        assert ours == pytest.approx(expected, abs=1e-10, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("ndcg", "LinkPredNDCG"),
        ("recall", "LinkPredRecall"),
        ("precision", "LinkPredPrecision"),
        ("hr", "LinkPredHitRatio"),
        ("mrr", "LinkPredMRR"),
        ("map", "LinkPredMAP"),
    ],
)
def test_accuracy_matches_pyg(name, peer):
    case = make_case(1, users=200, short=False)
    metric = getattr(pytest.importorskip("torch_geometric.metrics"), peer)(6)
    metric.update(case.items[0], torch.tensor(np.stack(case.truth.tocoo().coords)).long())
    assert case.measure([name])[name][0] == pytest.approx(metric.compute().item(), abs=1e-6)


def test_cutoffs_in_one_call_equal_separate_evaluators():
    case = make_case(2)
    together = case.measure([*RANKING, *(f"{name}@3" for name in RANKING)])
    at_three = {f"{name}@3": values for name, values in make_case(2, k=3).measure().items()}
    assert together == case.measure() | at_three


def test_results_do_not_depend_on_passes_or_item_type(monkeypatch):
    case = make_case(3)
    whole = case.measure()
    monkeypatch.setitem(ranking.PASS_ELEMENTS, "cpu", 1)
    for name, values in replace(case, items=case.items.int()).measure().items():
        assert values == pytest.approx(whole[name], abs=1e-12)


def test_columns_that_the_test_file_adds_change_nothing():
    case = make_case(4)
    n = case.train.shape[1]
    wider = hstack([case.truth[:, :n], csr_array((30, 5)), case.truth[:, n:]], format="csr")
    assert replace(case, truth=wider).measure() == case.measure()


def test_inputs_are_left_alone():
    case = make_case(5, k=8, short=False)
    case.truth = csr_array(np.ones(case.truth.shape))
    case.items, case.scores = case.items.int(), case.scores.double()
    items, scores = case.items.clone(), case.scores.clone()
    case.measure()
    assert torch.equal(case.items, items)
    assert torch.equal(case.scores, scores)


@pytest.mark.parametrize(("protocol", "factor"), [("default", 1), ("audit", 0.01)])
def test_shrinking_scores_wins_nothing_by_default(protocol, factor):
    case = make_case(6, protocol=protocol)
    shrunk = replace(case, scores=case.scores.double() * 0.01 + 5)
    expected = factor * np.array(case.measure()["umad_rat"])
    assert shrunk.measure()["umad_rat"] == pytest.approx(expected)


def test_equal_scores_and_no_possible_hit_give_zeros_not_nan():
    case = make_case(7)
    case.scores = torch.full(case.scores.shape, 0.1, dtype=torch.float64)
    case.truth = hstack([csr_array(case.train.shape), csr_array(np.ones((30, 1)))], format="csr")
    measured = case.measure()
    assert np.isfinite(list(measured.values())).all()
    for name in ("ndcg", "map", "hr", "efd", "popreo", "umad", "umad_rat", "worst_ndcg"):
        assert measured[name] == pytest.approx([0, 0, 0], abs=1e-12)


def test_group_metrics_need_two_groups_with_held_out_items():
    case = make_case(8)
    assert case.evaluator().names == RANKING
    case.options["groups"] = (np.diff(case.truth.indptr) == 0).astype(int)
    assert set(case.options["groups"]) == {0, 1}
    assert set(RANKING) - set(case.evaluator().names) == {"umad", "umad_rat", "worst_ndcg"}
    with pytest.raises(ValueError, match="two user groups"):
        case.measure(["umad"])


def test_an_empty_part_gives_no_metric():
    case = replace(make_case(9), truth=csr_array((30, 25)))
    assert case.measure() == {}


def test_other_kinds_of_metric_are_refused():
    with pytest.raises(ValueError, match="rating metric"):
        make_case(10).measure(["rmse"])


@pytest.mark.parametrize("protocol", ["default", "audit"])
def test_cuda_agrees_and_never_waits(cuda, protocol):
    case = make_case(11, users=3000, items=400, protocol=protocol)
    names = [*RANKING, *(f"{name}@3" for name in RANKING)]
    evaluator, items, scores = case.evaluator(cuda), case.items.to(cuda), case.scores.to(cuda)
    torch.cuda.set_sync_debug_mode("error")
    try:
        measured = evaluator.measure(items, scores, names)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for name, expected in case.measure(names).items():
        assert (measured[name].device.type, measured[name].dtype) == ("cuda", torch.float64)
        assert measured[name].tolist() == pytest.approx(expected, abs=1e-9), name
