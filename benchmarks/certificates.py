"""What certificates cost and catch, with heads on the small model's fast pass over EuroSAT.

    python -m benchmarks.certificates EUROSAT WORK ocean=FILE radar=FILE cloud=FILE

Each FILE is a scene that eojev can read. The chips of the one called cloud are those that are a tenth white.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import eojev
from benchmarks import one_look
from benchmarks.heads import finished, small
from eojev.overlays import reasons
from eojev.stats.threshold import Tally, certify

SIDE = 64
CHIPS_CUT = 200
AUDIT = 500
TRIALS = 200
HELD_BACK = [reasons.UNFAMILIAR, reasons.TOO_LITTLE_GROUND]


def cut_chips(name: str, scene: str, folder: Path) -> None:
    pixels, rng = np.asarray(eojev.read(scene)), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    kept = 0
    for top, left in rng.integers(0, np.array(pixels.shape[:2]) - SIDE, (100 * CHIPS_CUT, 2)):
        chip = pixels[top : top + SIDE, left : left + SIDE]
        if chip.any(2).mean() > 0.999 and (name != "cloud" or (chip.min(2) > 200).mean() > 0.1) and kept < CHIPS_CUT:
            Image.fromarray(chip).save(folder / f"{kept}.png")
            kept += 1


def split(eurosat: Path, work: Path) -> None:
    """Into chips to teach on, to audit and to meet later. Of the last, also slivers and ones with a painted cloud."""
    rng = np.random.default_rng(0)
    for kind in sorted(path for path in eurosat.iterdir() if path.is_dir()):
        for number, path in enumerate(sorted(kind.glob("*.jpg"))):
            folder = work / ("taught" if number < 50 else "audited" if number < 150 else "met/new EuroSAT") / kind.name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / path.name).write_bytes(path.read_bytes())
            if 150 <= number < 170:
                for name, values in spoiled(np.asarray(Image.open(path)), rng).items():
                    (work / "met" / name).mkdir(exist_ok=True)
                    Image.fromarray(values.astype(np.uint8)).save(work / "met" / name / f"{path.stem}.png")


def spoiled(pixels: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each cloud hides about a quarter of the chip."""
    rows, columns = np.indices((SIDE, SIDE))
    row, column = rng.integers(16, 48, 2)
    noise = gaussian_filter(rng.normal(size=(SIDE, SIDE)), 8, mode="wrap")
    noise += 0.15 * gaussian_filter(rng.normal(size=(SIDE, SIDE)), 2)
    opacities = {
        "round cloud": np.exp(-((np.hypot(rows - row, columns - column) / 18) ** 4)),
        "ragged cloud": np.clip(0.5 + 1.5 * (noise - np.quantile(noise, 0.75)) / noise.std(), 0, 1),
    }
    clouds = {name: pixels + opacity[..., None] * (245.0 - pixels) for name, opacity in opacities.items()}
    return {"sliver": np.dstack([pixels, 255 * (columns < 8)]), **clouds}


def held_back(work: Path) -> None:
    taught = finished(work / "taught-run", work / "taught", "landcover", fast=True)
    for title, features in [("the fast pass too", ["fast"]), ("colour and texture, as with a server", ["colour"])]:
        options = {"task": "landcover", "model": small(), "head": eojev.teach(taught, features=features)}
        audited = eojev.run(work / "audited", out=work / f"audited-{features[0]}", **options)
        policy = eojev.calibrate(audited, max_error=0.3)
        rows = eojev.run(work / "met", out=work / f"met-{features[0]}", policy=policy, **options).to_pandas()
        shares = rows["review_reason"].isin(HELD_BACK).groupby(rows["id"].str.split("/").str[0]).mean()
        print(f"Held back by {title}:", ", ".join(f"{kind} {share:.1%}" for kind, share in shares.items()), flush=True)


def audits(title: str, scores: np.ndarray, answers: np.ndarray, is_wrong: np.ndarray, max_error: float) -> None:
    """The peer spares a fifth of its labels for a temperature, which these scores do not need."""
    rng, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        order = rng.permutation(len(scores))
        accepted = []
        for size in range(50, 2 * AUDIT + 1, 50):
            ours = certify(Tally.of(scores, answers, order[:size], is_wrong[order[:size]]), max_error, 0.9)
            accepted.append((scores >= ours.threshold) & ~np.isin(answers, ours.ruled_out) if ours else scores > 1)
        tested = order[: AUDIT * 4 // 5]
        peer = scores >= one_look.threshold(scores[tested], is_wrong[tested], scores, max_error, 0.1)
        missed = any(is_wrong[each].sum() > max_error * each.sum() for each in accepted)
        found.append([accepted[AUDIT // 50 - 1].mean(), peer.mean(), missed])
    ours, peer, missed = np.mean(found, 0)
    print(f"{title}, {max_error:.0%}: accepts {ours:.0%}, one look {peer:.0%}; missed at some look in {missed:.1%}")


def power(results: eojev.Results) -> None:
    for per_class in (5, 20, 50):
        head = eojev.teach(results, per_class=per_class)
        rows = eojev.apply(results, head=head).to_pandas()
        rows = rows[~rows["digest"].isin(head.trained_on("cover"))]
        arrays = (
            rows["probability"].to_numpy(),
            rows["answer"].factorize()[0],
            (rows["answer"] != rows["label"]).to_numpy(),
        )
        for max_error in (0.1, 0.05):
            audits(f"EuroSAT, {per_class} labels a class", *arrays, max_error)
    rng = np.random.default_rng(0)
    for shape in (4, 8):
        scores = rng.beta(shape, 1, 30_000)
        audits(
            f"30,000 scores from Beta({shape}, 1)",
            scores,
            np.zeros(len(scores), int),
            rng.random(len(scores)) > scores,
            0.1,
        )


def teaching_score(results: eojev.Results) -> None:
    rows = results.to_pandas()
    labels = rows[["id"]].assign(cover=rows["label"], draw="uncertain")
    chosen = np.random.default_rng(0).permutation(len(rows))[:100]
    labels.loc[chosen, "draw"] = "diverse"
    for _ in range(5):
        head = eojev.teach(results, labels.iloc[chosen])
        others = eojev.apply(results, head=head).to_pandas().drop(chosen)
        scores = head.description.lessons["cover"].scores
        on_the_labels = scores.get("head_on_labels", scores["head"])
        true = (others["answer"] == others["label"]).mean()
        print(f"{len(chosen)} labels: true {true:.0%}, printed {scores['head']:.0%}, on the labels {on_the_labels:.0%}")
        chosen = np.concatenate([chosen, others.nsmallest(100, "probability").index])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("scenes", nargs="*", metavar="NAME=FILE")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    split(arguments.eurosat, arguments.work)
    for name, _, scene in (each.partition("=") for each in arguments.scenes):
        cut_chips(name, scene, arguments.work / "met" / name)
    held_back(arguments.work)
    results = finished(arguments.work / "fast", arguments.eurosat, "landcover", fast=True)
    power(results)
    teaching_score(results)


if __name__ == "__main__":
    main()
