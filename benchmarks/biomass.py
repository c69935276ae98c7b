"""Biomass on two BioMassters sites, with the forest task and the product's own commands.

    python -m benchmarks.biomass DATA WORK

DATA holds <site>_S2_10.tif, <site>_S1_10.tif and <site>_agbm.tif. The sites are laid side by side as one scene of 200
windows. Runs in WORK resume, so only the first call takes long.
"""

import argparse
import csv
import functools
import itertools
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import rasterio
from sklearn.metrics import r2_score

import eojev
from eojev.asking import models
from eojev.jobs import applying
from eojev.tasks.documents import read_document
from eojev.tasks.task import BUNDLED
from tests.support.commands import command

SIDE, TILE = 250, 25
ROWS = {
    "head on the model's features": "model",
    "head on band statistics": "bands",
    "head on both": "model,bands",
    "head on all, with earlier answers": "model,bands,answers",
    "head's own choice": None,
}


def write_scene(data: Path, work: Path) -> None:
    sites = sorted(path.name.partition("_")[0] for path in data.glob("*_agbm.tif"))
    for name, ending in (("s2", "S2_10"), ("sar", "S1_10"), ("agbm", "agbm")):
        bands = np.dstack([rasterio.open(data / f"{site}_{ending}.tif").read()[:, :SIDE, :SIDE] for site in sites])
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with rasterio.open(work / f"{name}.tif", "w", dtype=bands.dtype, **shape) as file:
            file.write(bands)
    task = read_document(BUNDLED["forest"])
    biomass = {key: value for key, value in task["questions"]["biomass"].items() if key != "after"}
    (work / "unchained.json").write_text(json.dumps(task | {"questions": {"biomass": biomass}}))


def held_out(run: Path, truth: dict[str, str], folds: np.ndarray, features: str | None, conformal: bool = False):
    """Each fold's value, low and high from a head that saw only the other folds."""
    ids = np.array(list(truth))
    found = np.zeros((len(truth), 3))
    head, policy = run.parent / "head.safetensors", run.parent / "policy.json"
    chosen_features = ["--features", features] if features else []
    for fold in np.unique(folds):
        others = np.random.default_rng(fold).permutation(ids[folds != fold])
        audit, taught = np.split(others, [len(others) // 4 if conformal else 0])
        for name, chosen in (("taught", taught), ("audit", audit)):
            with (run.parent / f"{name}.csv").open("w") as file:
                csv.writer(file).writerows([("id", "biomass"), *((id, truth[id]) for id in chosen)])
        command("teach", run, "--labels", run.parent / "taught.csv", "-o", head, *chosen_features)
        command("apply", run, "--head", head)
        if conformal:
            command("calibrate", run, "--labels", run.parent / "audit.csv", "--assume-random", "-o", policy)
            command("apply", run, "--policy", policy)
        found[folds == fold] = biomass_of(run)[["value", "low", "high"]].to_numpy()[folds == fold]
    command("apply", run, "--remove", "head")
    return found


def biomass_of(run: Path):
    return eojev.open_run(run).to_pandas().query("question == 'biomass'")


def score(truth: np.ndarray, found: np.ndarray) -> str:
    value, low, high = found.T
    return f"{r2_score(truth, value):.2f} ({np.mean((low <= truth) & (truth <= high)):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="small")
    parser.add_argument("--runs-only", action="store_true")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    write_scene(arguments.data, work)
    models.open_model = functools.cache(models.open_model)  # The four runs then share what the vision tower saw.
    runs = {}
    for radar, chain in itertools.product((True, False), repeat=2):
        name = "radar" if radar else "optical"
        run = work / (f"{name}-chain" if chain else name)
        runs[radar, chain] = run
        sources = [f"{source}={work / source}.tif" for source in (["s2", "sar"] if radar else ["s2"])]
        task = "forest" if chain else work / "unchained.json"
        if not (run / "results.parquet").exists():
            command("run", *sources, "-t", task, "--tile", TILE, "-m", arguments.model, "-o", run)
        command("apply", run, "--labels", f"biomass={work / 'agbm.tif'}", "--remove", "head")
    if arguments.runs_only:
        return
    # Drawing four maps for each of 250 heads would take most of the time.
    applying.write_run_outputs = lambda _: None
    windows = biomass_of(runs[True, True])
    labels = dict(zip(windows["id"], windows["label"], strict=True))
    truth = windows["label"].astype(float).to_numpy()
    quarters = (windows["col"] // (SIDE // 2) * 2 + windows["row"] // (SIDE // 2)).to_numpy()
    sites = (windows["col"] // SIDE).to_numpy()
    columns = [*((run, quarters) for run in runs.values()), (runs[True, True], sites)]
    print("R2 (coverage of the 90% intervals)")
    print("| | radar, chain | radar, no chain | no radar, chain | no radar, no chain | radar, chain, other site |")
    zero_shot = (score(truth, biomass_of(run)[["value", "low", "high"]].to_numpy()) for run, _ in columns)
    print(f"| zero-shot | {' | '.join(zero_shot)} |")
    for title, features in ROWS.items():
        cells = [
            "-"
            if "answers" in (features or "") and "chain" not in run.name
            else score(truth, held_out(run, labels, folds, features))
            for run, folds in columns
        ]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    conformal = (score(truth, held_out(run, labels, folds, None, conformal=True)) for run, folds in columns)
    print(f"| the same, with a quarter of the labels spent on calibrate | {' | '.join(conformal)} |")


if __name__ == "__main__":
    main()
