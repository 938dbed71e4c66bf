"""Data sets that `--data` knows by name. Light to import."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from tuner.errors import InputError


@dataclass(frozen=True)
class Dataset:
    """`files` maps each name under `url` to its checksum; `member` is the file in a zip."""

    summary: str
    url: str = ""
    files: dict[str, str] = field(default_factory=dict)
    member: str | None = None


_GROUPLENS = "https://files.grouplens.org/datasets/movielens/"
_AUDIT = (
    "https://raw.githubusercontent.com/sisinflab/ECIR2023-Graph-CF/"
    "b8d440bce1866f209872934ec5c076443381b4a7/data/"
)

DATASETS = {
    "demo": Dataset("Generated from the seed, offline: 60,000 ratings, or N with demo:N"),
    "ml-100k": Dataset(
        "MovieLens 100K (GroupLens; research use): 943 users, 100,000 ratings",
        _GROUPLENS,
        {"ml-100k.zip": "md5:0e33842e24a9c977be4e0107933c0723"},
        "ml-100k/u.data",
    ),
    "ml-1m": Dataset(
        "MovieLens 1M (GroupLens; research use): a million ratings",
        _GROUPLENS,
        {"ml-1m.zip": "md5:c4d9eecfca2ab87c1945afe126590906"},
        "ml-1m/ratings.dat",
    ),
    "amazon-men": Dataset(
        "Amazon Men, as split by Anelli et al.: 3,909 users, 51,519 ratings",
        f"{_AUDIT}amazon_men/",
        {
            "train.tsv": "bdc1244e301a2eec5d54e2d04066d5f6845994cc9af94af4c07cf157387390f7",
            "val.tsv": "c9ef493133b5f1c00059399dd670fdf82e83c934575b26149ef12ff52995ce7e",
            "test.tsv": "2f9de1ab1e7cb367a0c9f52d28ec29f75b5356565aa0d0386610b9a5fc8937ce",
            "quantiles.tsv": "bd9f193910ab5b51807f112cc8bfd9f99833e2b07ae80b8bf2a0b287bf8c1d42",
        },
    ),
    "amazon-baby": Dataset(
        "Amazon Baby, as split by Anelli et al.: 5,842 users, 39,356 ratings",
        f"{_AUDIT}amazon_baby/",
        {
            "train.tsv": "a2dc0733a903957e8ade518b4a9afbcd09751338432831dfa3ffe0e4673d9413",
            "val.tsv": "ca5aa53080f4c37269b29b2535e7809050c6eddb6fdcb7e8fa1f2f0da7ab9654",
            "test.tsv": "d9e035bbaea8e559dc78bc89c9d6fb352d1750583b0dd628d25bda16d83d0a71",
            "quantiles.tsv": "62d9d9bd19843e685499a3d8ded7c0f5f1044cdd4551c2b6db5df539af73c40e",
        },
    ),
    "amazon-boys-girls": Dataset(
        "Amazon Boys & Girls, as split by Anelli et al.: 3,042 users, 42,096 ratings",
        f"{_AUDIT}amazon_boys_girls/",
        {
            "train.tsv": "894c76cc5fc74b49d7a212450a95550e8a20bc0b4306d43767e1370397aaefd1",
            "val.tsv": "c8e1da9ea95871be2196c551251278c8aa197761689d2727d2fba72846d9987d",
            "test.tsv": "74b957405d83bff9c8b4f8849d8a58d06bb7f7ac58a4020ecb630e2d474f945e",
            "quantiles.tsv": "849f4175e75ac94e3bd2088be2b5a75c39492204bbe492d409459ce127472bf1",
        },
    ),
}


def fetch(name: str) -> Path:
    """The data set's file or folder in the cache, downloaded and checked if it is not there."""
    import pooch
    from filelock import FileLock

    dataset = DATASETS[name]
    cache = os.environ.get("TUNER_DATA_DIR") or pooch.os_cache("pareto-tuner") / "data"
    folder = Path(cache).expanduser() / name
    unzip = pooch.Unzip([dataset.member], extract_dir=".") if dataset.member else None
    pooch.get_logger().setLevel("WARNING")
    for file, checksum in dataset.files.items():
        url = dataset.url + file
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A read-only cache needs no lock, and may hold the files already.
            with FileLock(folder / ".lock") if os.access(folder, os.W_OK) else nullcontext():
                pooch.retrieve(url, checksum, file, folder, processor=unzip)
        except OSError as error:  # which the errors of `requests` are too
            raise InputError(
                f"Could not download {name} from {url} into {folder} ({type(error).__name__}). "
                "Check the connection, or put the file in that folder yourself; "
                "--data demo works offline."
            ) from error
        except ValueError as error:
            raise InputError(
                f"The download of {name} from {url} does not have the checksum {checksum}, so it "
                "was discarded. Try again, or pass a copy that you trust as --data."
            ) from error
    return folder / dataset.member if dataset.member else folder
