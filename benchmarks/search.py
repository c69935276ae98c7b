"""How often `find` hits its example's class on EuroSAT, and its time and memory on a million chips.

    python -m benchmarks.search WORK [precision] [million]

It uses the runs that `benchmarks.encoder` and `benchmarks.quick` left in WORK. The million take 5 GB of disk.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np

import eojev
from benchmarks.agreement import features_of
from benchmarks.million import write_million
from benchmarks.processes import alone, command
from eojev.store.folder import RunFolder
from eojev.store.search_index import SearchIndex, renew_search_index

QUERIES = 40


def precision(work: Path) -> None:
    results = eojev.open_run(work / "eurosat-fast").in_memory()
    labels = results.to_pandas().set_index("id")["label"]
    store = results.parts.features
    directions = SearchIndex.of(store, store.best_of_images).projection.directions(features_of(results))
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -1)
    classes = labels.to_numpy()
    print(f"precision at 10, of every chip: {np.mean(classes[np.argsort(-cosines)[:, :10]] == classes[:, None]):.1%}")

    found = []
    for id in labels.sample(QUERIES, random_state=0).index:
        hits = results.find(id, top=53)["id"]
        wrong = hits[labels[hits].to_numpy() != labels[id]][:3]
        again = results.find(id, unlike=wrong, top=50)["id"]
        found.append([np.mean(labels[each] == labels[id]) for each in (hits[~hits.isin(wrong)][:50], again)])
    print("precision at 50: {:.1%}, and {:.1%} with three wrong hits as --unlike".format(*np.mean(found, 0)))

    quick, model = eojev.open_run(work / "merced-quick"), eojev.load("quick", device="cpu")
    labels = quick.to_pandas().set_index("id")["label"]
    shares = [np.mean(labels[quick.find(text=name, top=8, model=model)["id"]] == name) for name in labels.unique()]
    print(f"precision at 8 of a class's name on UC Merced: {np.mean(shares):.1%}")


def build_index(path: Path) -> None:
    results = eojev.open_run(path)
    renew_search_index(RunFolder(path).search_file, results.parts.features, results.table)


def query_seconds(path: Path) -> list[float]:
    results, seconds = eojev.open_run(path), []
    for id in ("r123_c456", "r654_c321"):
        start = time.perf_counter()
        results.find(id)
        seconds.append(round(time.perf_counter() - start, 2))
    return seconds


def million(work: Path) -> None:
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        path = Path(scratch, "run")
        write_million(eojev.open_run(work / "granule"), RunFolder(path))
        print(f"the index, at the end of the run: {alone(build_index, path)}", flush=True)
        queries = alone(query_seconds, path)
        print(f"a first and a second query in Python: {queries.result} s, peak {queries.peak_mib:.0f} MiB")
        print(f"the command: {command('find', path, '--like', 'r123_c456', '-o', Path(scratch, 'hits.gpkg'))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=["precision", "million"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for case in arguments.cases:
        {"precision": precision, "million": million}[case](arguments.work)


if __name__ == "__main__":
    main()
