"""Every ranking metric, user by user, in plain Python."""

from collections import Counter
from itertools import combinations, pairwise
from math import log2
from statistics import fmean, pstdev


def rows(matrix):
    return [set(matrix.indices[a:b].tolist()) for a, b in pairwise(matrix.indptr)]


def relative_gap(amounts, totals):
    if 0 in totals or not any(amounts):
        return 0.0
    head, tail = (amount / total for amount, total in zip(amounts, totals, strict=True))
    return abs(head - tail) / (head + tail)


def group_means(values, groups):
    labels = {groups[user] for user in values} - {-1}
    return [fmean(v for user, v in values.items() if groups[user] == label) for label in labels]


def mean_gap(means):
    return fmean([abs(a - b) for a, b in combinations(means, 2)] or [float("nan")])


def user_accuracy(listed, wanted, k, degree, train):
    ranks = [rank for rank, item in enumerate(listed, 1) if item in wanted]
    gains = {listed[rank - 1]: 1 / log2(rank + 1) for rank in ranks}
    discounts = [1 / log2(rank + 1) for rank in range(1, k + 1)]
    return {
        "ndcg": sum(gains.values()) / sum(discounts[: len(wanted)]),
        "recall": len(ranks) / len(wanted),
        "precision": len(ranks) / k,
        "hr": float(bool(ranks)),
        "mrr": 1 / ranks[0] if ranks else 0.0,
        "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / min(k, len(wanted)),
        "efd": sum(g * -log2(degree[i] / train.nnz) for i, g in gains.items()) / sum(discounts),
        "epc": sum(g * (1 - degree[i] / train.shape[0]) for i, g in gains.items()) / sum(discounts),
    }


def measure(items, scores, train, truth, *, tail, groups, protocol, k, masked):
    n = train.shape[1]
    degree = Counter(train.indices.tolist())
    wanted = {user: row for user, row in enumerate(rows(truth)) if row}
    lists = {user: [item for item in items[user][:k] if item >= 0] for user in wanted}
    filled = {user: listed for user, listed in lists.items() if listed}
    by_user = {u: user_accuracy(lists[u], wanted[u], k, degree, train) for u in wanted}
    result = {name: fmean(v[name] for v in by_user.values()) for name in by_user[min(by_user)]}

    slots = [item for listed in lists.values() for item in listed]
    shares = sorted(slots.count(item) / len(slots) for item in range(n))
    result["gini"] = 1 - sum((2 * j - n - 1) * p for j, p in enumerate(shares, 1)) / (n - 1)
    result["entropy"] = -sum(p * log2(p) for p in shares if p)
    result["coverage"] = len(set(slots))
    result["aplt"] = fmean(fmean(tail[i] for i in listed) for listed in filled.values())
    result["aclt"] = sum(tail[i] for i in slots) / len(lists)
    result["arp"] = fmean(fmean(degree[i] for i in listed) for listed in filled.values())

    def sides(chosen):
        return [sum(1 - tail[i] for i in chosen), sum(tail[i] for i in chosen)]

    also_hidden = rows(train if masked is None else masked)
    hidden = [a | b for a, b in zip(rows(train), also_hidden, strict=True)]
    hits = [i for user in lists for i in lists[user] if i in wanted[user]]
    held_out = [i for row in wanted.values() for i in row if i < n]
    candidates = [i for user in wanted for i in range(n) if i not in hidden[user]]
    result["popreo"] = relative_gap(sides(hits), sides(held_out))
    result["poprsp"] = relative_gap(sides(slots), sides(candidates))

    ndcgs = group_means({user: values["ndcg"] for user, values in by_user.items()}, groups)
    if len(ndcgs) > 1:
        listed_scores = {user: scores[user][: len(listed)] for user, listed in filled.items()}
        scale = pstdev(score for row in listed_scores.values() for score in row)
        gap = mean_gap(group_means({u: fmean(row) for u, row in listed_scores.items()}, groups))
        result["umad"], result["worst_ndcg"] = mean_gap(ndcgs), min(ndcgs)
        result["umad_rat"] = gap if protocol == "audit" else gap / (scale or 1)
    return result
