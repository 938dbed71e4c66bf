from dataclasses import replace

import pytest

from tests.search.driving import plan_for
from tuner.results.point import Point, Trial
from tuner.results.result import Result
from tuner.search.strategy.policy import Policy


@pytest.mark.parametrize(
    ("objectives", "told"), [("ndcg,aplt", [0.4 * 0.1 + 0.2 * 0.4]), ("ndcg,sparsity", [0.4, 0.9])]
)
def test_a_sampler_is_told_a_trials_own_hypervolume_where_reranking_spreads_it(objectives, told):
    plan = plan_for(models="ease", trials=9, objectives=objectives)
    policy, values = Policy(plan, 0), [(0.4, 0.1), (0.2, 0.5)]
    points = tuple(Point(0, {"ndcg": a, "aplt": b, "sparsity": 0.9}, {}) for a, b in values)
    proposal = policy.propose()
    policy.observe(Trial(0, "ease", {}, "complete", 0, 1, points), proposal, Result(plan.goal))
    assert proposal.draw.study.trials[0].values == pytest.approx(told)


def test_the_portfolio_comes_first_unless_models_are_compared():
    plan = plan_for(models="lightgcn", trials=9)
    policy = Policy(plan, 0)
    assert [policy.propose().params["loss"] for _ in range(4)] == ["softmax"] * 3 + ["bpr"]
    assert Policy(replace(plan, fair=True), 0).propose().params == plan.spaces[0].defaults()
