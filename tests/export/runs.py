"""A small shop with awkward ids, and real run folders made without Ray."""

import numpy as np
import pandas as pd

from tests.search.driving import invoke, plan_for
from tuner.search.execution.runner import run_job

AWKWARD = ["007", '=HYPERLINK("x")', 'say "hi", Zoë', "<b>1</b>", "-5", "@x", "it's", "NA"]


def shop(users=150, items=120):
    rng = np.random.default_rng(0)
    liked = np.arange(users)[:, None] % 3 == np.arange(items) % 3
    chance = np.where(liked, 1.0, 0.15) * 3 / (np.arange(items) / 4 + 3)
    user, item = np.nonzero(rng.random(chance.shape) < chance)
    user, item = np.r_[user, 0:users:5], np.r_[item, items : items + users // 5]  # rare items

    def ids(prefix, codes):
        return [AWKWARD[code] if code < len(AWKWARD) else f"{prefix}{code}" for code in codes]

    ratings = 1 + (user % 3 == item % 3) * 2 + rng.integers(3, size=len(user))
    return pd.DataFrame({"user": ids("u", user), "item": ids("i", item), "rating": ratings})


def finished_run(folder, **flags):
    invoke(plan_for(out=folder, **flags), work=run_job)
    return folder
