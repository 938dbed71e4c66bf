"""What the benchmark compares. A cell is one piece of work on one data set."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

OURS, FLOOR = "ours", "floor"
ONE, BOTH = (1,), (1, 2)


@dataclass(frozen=True)
class Cell:
    part: str
    work: str  # see `Job`; in the part "commands", a name from `commands.py`
    data: str
    against: tuple[str, ...]
    threads: tuple[int, ...] = ONE
    model: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    scored: bool = False  # whether lists are compared on validation, to show equal quality

    @property
    def title(self) -> str:
        verb = VERBS.get(self.work, self.work)
        width = f", width {self.settings['dim']}" if "dim" in self.settings else ""
        return f"{self.model} {verb}{width}".strip()

    def matches(self, words: str) -> bool:
        return set(words.split("+")) <= {self.part, self.model, self.data}


VERBS = {"read": "read and split", "rank": "rank and measure", "fit": "fit and evaluate"}
FACTORS = {"dim": 64, "lr": 1e-3, "l2": 1e-4}
GRAPH = FACTORS | {"layers": 3}
DROPPED = GRAPH | {"dropout": 0.1}
TRAINED = {
    "lightgcn": (GRAPH, ("warprec", "plain")),
    "bprmf": (FACTORS, ("lenskit",)),
    "ngcf": (DROPPED, ("recbole", "plain")),
    "dgcf": (GRAPH | {"intents": 4, "rounds": 2, "independence": 1e-2}, ("plain",)),
    "gcn": (DROPPED, ("plain",)),
    "gat": (DROPPED, ("plain",)),
    "lrgccf": (GRAPH, ("plain",)),
    "ultragcn": (FACTORS | {"negatives": 300}, ("plain",)),
}
BATCHES = {"Men": 256, "Gowalla": 8192, "Book": 8192, "1M": 8192, "10M": 65536}  # else 2048
CLOSED = {
    "popularity": ({}, ("implicit",)),
    "itemknn": ({"neighbours": 200, "shrink": 10.0}, ("similaripy",)),
    "userknn": ({"neighbours": 200, "shrink": 10.0}, ("similaripy",)),
    "rp3beta": ({"neighbours": 200, "alpha": 0.5, "beta": 0.2}, ("similaripy",)),
    "gfcf": ({"rank": 256, "alpha": 0.3}, ("scipy",)),
    "ease": ({"l2": 5.0, "user_power": 0.0, "item_power": 0.0}, ("lenskit", FLOOR)),
    "biases": ({"user_penalty": 4.0, "item_penalty": 4.0}, ("scipy",)),
}


def _epoch(model: str, data: str, dim: int = 64, **changes: Any) -> Cell:
    settings, peers = TRAINED[model]
    settings = settings | {"dim": dim, "batch": BATCHES.get(data, 2048)}
    fields = {"against": peers, "model": model, "settings": settings} | changes
    return Cell("training", "epoch", data, **fields)


def _closed(model: str, data: str, threads: tuple[int, ...] = ONE) -> Cell:
    settings, peers = CLOSED[model]
    return Cell("closed", "fit", data, peers, threads, model, settings, model != "biases")


def _cells() -> Iterator[Cell]:
    for data in "ml-100k", "Men", "LastFM", "Gowalla", "Book", "1M", "10M":
        yield Cell("reading", "read", data, ("warprec", FLOOR), BOTH if data == "10M" else ONE)

    frameworks = ("warprec", "recbole", "plain")
    yield _epoch("lightgcn", "ml-100k", against=frameworks)
    yield _epoch("lightgcn", "Men", against=frameworks, scored=True)
    yield _epoch("lightgcn", "LastFM", 256)
    yield _epoch("lightgcn", "Gowalla", threads=BOTH)
    yield _epoch("lightgcn", "Book", 256, against=("plain",))
    for data in "1M", "10M":
        yield _epoch("lightgcn", data, against=("plain",))
    for model in list(TRAINED)[1:]:
        yield _epoch(model, "Men")
        yield _epoch(model, "LastFM", 256)
        yield _epoch(model, "Gowalla", threads=BOTH if model in ("bprmf", "gcn") else ONE)
    yield _epoch("bprmf", "10M")
    for data in "ml-100k", "LastFM":
        yield Cell("training", "epoch", data, ("plain",), ONE, "vnn")

    for data, dim, threads in ("Men", 64, ONE), ("Gowalla", 64, BOTH), ("Book", 256, ONE):
        yield Cell("ranking", "rank", data, ("implicit", FLOOR), threads, "", {"dim": dim}, True)
    yield Cell("ranking", "rank", "10M", ("implicit", FLOOR), (2,), "", {"dim": 64}, True)
    yield Cell("ranking", "rank", "LastFM", ("plain",), ONE, "vnn")

    for model in "popularity", "itemknn", "userknn", "rp3beta":
        yield _closed(model, "Men")
        yield _closed(model, "Gowalla", BOTH if model == "itemknn" else ONE)
    yield _closed("rp3beta", "10M", (2,))
    yield _closed("gfcf", "Men")
    yield _closed("gfcf", "Gowalla", (2,))
    yield _closed("ease", "ml-100k")
    yield _closed("ease", "1M")
    yield _closed("biases", "ml-100k")
    yield _closed("biases", "10M")

    for work in "tuner list", "tuner fit":
        yield Cell("commands", work, "ml-100k", (FLOOR,), BOTH if work == "tuner fit" else (2,))
    for work in "tuner search", "tuner.search()", "tuner resume", "Run.resume()", "tuner report":
        yield Cell("commands", work, "ml-100k", (FLOOR,), (2,))
    for data in "ml-100k", "Gowalla":
        for work in "tuner export", "Run.export()", "tuner recommend", "Recommender.recommend()":
            yield Cell("commands", work, data, (FLOOR,), (2,))
        yield Cell("commands", "tuner evaluate", data, (FLOOR,), (2,))
    six = GRAPH | {"batch": 256, "epochs": 2}
    yield Cell("search", "search of 6 trials", "Men", ("warprec",), (2,), "lightgcn", six)


CELLS = list(_cells())
