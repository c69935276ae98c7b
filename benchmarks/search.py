"""How often `find` hits its example's class on EuroSAT and UC Merced.

    python -m benchmarks.search WORK

It uses the runs that `benchmarks.encoder` and `benchmarks.quick` left in WORK.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import eojev
from benchmarks.agreement import features_of
from eojev.store.search_index import SearchIndex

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    logging.disable(logging.WARNING)
    precision(parser.parse_args().work)


if __name__ == "__main__":
    main()
