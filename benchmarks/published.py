"""UC Merced and EuroSAT, asked and scored as EO-Jev's authors did, beside their figures.

    python -m benchmarks.published --uc-merced FOLDER --eurosat FOLDER --eurosat-test LIST [--model NAME]

Each folder has a subfolder for each class. LIST names the files of EuroSAT's test split, one on a line. The runs in
--work resume.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn.metrics import f1_score

import eojev
from eojev.core.names import file_stem
from eojev.core.text import read_text
from eojev.imagery.locations import IMAGE_SUFFIXES
from eojev.stats.metrics import probability_metrics
from eojev.tasks.options import loosely

INSTRUCTIONS = "Which scene category best describes this remote sensing image?"
BOOTSTRAP_DRAWS = 1_000
LEAST_PROBABILITY = 1e-12  # in their log loss
WORDED_OTHERWISE = {"sealake": "sea or lake"}


class Benchmark(NamedTuple):
    title: str
    task: str  # the bundled one that has its classes
    test_items: int
    base_accuracy: float  # of d3-flash
    accuracy: float  # of EO-Jev
    calibration_error: float

    @property
    def options(self) -> list[str]:
        (question,) = eojev.Task.load(self.task).questions.values()
        return [WORDED_OTHERWISE.get(loosely(key), key) for key in question.keys]


UC_MERCED = Benchmark("UC Merced", "landuse", 2_100, 0.829, 0.939, 0.027)
EUROSAT = Benchmark("EuroSAT", "landcover", 5_400, 0.573, 0.961, 0.020)


def labelled_files(benchmark: Benchmark, folder: Path, listed: Path | None) -> list[tuple[Path, str]]:
    by_folder = {loosely(option): option for option in benchmark.options} | WORDED_OTHERWISE
    files = sorted(file for file in folder.rglob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
    if listed:
        wanted = {Path(name).stem for name in read_text(listed).split()}
        files = [file for file in files if file.stem in wanted]
    if not files:
        raise SystemExit(f"{folder} holds no images of {benchmark.title}")
    for file in files:
        if by_folder.get(loosely(file.parent.name)) not in benchmark.options:
            raise SystemExit(f"{file.parent} is not named after a class of {benchmark.title}")
    return [(file.resolve(), by_folder[loosely(file.parent.name)]) for file in files]


def write_rows(path: Path, labelled: list[tuple[Path, str]], options: list[str], limit: int | None) -> None:
    """With no state, and the options shuffled for each image."""
    rng = np.random.default_rng(0)
    lines = []
    for at in np.sort(rng.permutation(len(labelled))[:limit]):
        file, label = labelled[at]
        question = {"type": "choice", "instructions": INSTRUCTIONS, "criteria": rng.permutation(options).tolist()}
        row = {"id": file.name, "images": [str(file)], "questions": {"scene": question}, "answer": {"scene": label}}
        lines.append(json.dumps(row))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))


def answers_of(results: eojev.Results, options: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities in the order of `options`, and the true options."""
    probabilities, truth = [], []
    for row in results.table.to_pylist():
        if row["status"] != "ok":
            raise SystemExit(f"{row['id']} has no answer: {row['message']}")
        by_option = dict(zip(row["options"] or results.questions["scene"].keys, row["probabilities"], strict=True))
        probabilities.append([by_option[option] for option in options])
        truth.append(options.index(row["label"]))
    return np.array(probabilities), np.array(truth)


def their_metrics(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, str]:
    predicted = probabilities.argmax(1)
    is_right = predicted == truth
    rng = np.random.default_rng(0)
    draws = [rng.choice(is_right, len(is_right)).mean() for _ in range(BOOTSTRAP_DRAWS)]
    low, high = np.percentile(draws, (2.5, 97.5))
    alike = probability_metrics(probabilities, truth)
    of_truth = probabilities[np.arange(len(truth)), truth]
    return {
        "images": f"{len(truth):,}",
        "accuracy": f"{is_right.mean():.1%}",
        "95% interval": f"{low:.1%} to {high:.1%}",
        "ECE": f"{alike['calibration_error']:.3f}",
        "macro F1": f"{f1_score(truth, predicted, labels=np.unique(truth), average='macro', zero_division=0):.3f}",
        "Brier": f"{alike['brier']:.3f}",
        "log loss": f"{-np.log(np.maximum(of_truth, LEAST_PROBABILITY)).mean():.3f}",
    }


def print_beside_theirs(benchmark: Benchmark, model: str, ours: dict[str, str]) -> None:
    images = f"{benchmark.test_items:,}"
    tuned = {"images": images, "accuracy": f"{benchmark.accuracy:.1%}", "ECE": f"{benchmark.calibration_error:.3f}"}
    base = {"images": images, "accuracy": f"{benchmark.base_accuracy:.1%}"}
    table = Table(benchmark.title, f"{model}, here", "EO-Jev, published", "d3-flash, published", box=None)
    for metric, figure in ours.items():
        table.add_row(metric, figure, tuned.get(metric, ""), base.get(metric, ""))
    Console(markup=False).print(table)
    if ours["images"] != images:
        print(f"These are not the {images} test images of the published figures.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("--uc-merced", "--eurosat", "--eurosat-test"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--model", default="mx297/EO-Jev")
    parser.add_argument("--limit", type=int, help="Only this many random images of each.")
    parser.add_argument("--work", type=Path, default=Path("runs/published"))
    arguments = parser.parse_args()
    folders = {UC_MERCED: (arguments.uc_merced, None), EUROSAT: (arguments.eurosat, arguments.eurosat_test)}
    labelled = {each: labelled_files(each, folder, listed) for each, (folder, listed) in folders.items() if folder}
    if not labelled:
        parser.error("give --uc-merced, --eurosat or both")
    model = eojev.load(arguments.model)
    for benchmark, files in labelled.items():
        name = file_stem(f"{benchmark.title} {min(len(files), arguments.limit or len(files))} {arguments.model}")
        rows = arguments.work / f"{name}.jsonl"
        write_rows(rows, files, benchmark.options, arguments.limit)
        results = eojev.run(rows, model=model, out=arguments.work / name)
        print_beside_theirs(benchmark, arguments.model, their_metrics(*answers_of(results, benchmark.options)))
    if arguments.eurosat and not arguments.eurosat_test:
        print("EO-Jev was trained on 4,000 EuroSAT chips. Only with --eurosat-test is this a clean test of it.")


if __name__ == "__main__":
    main()
