"""Which sets of features are worth trying for a question."""

from collections.abc import Iterable, Sequence

from d3_runtime import unknown_name
from eojev.core.errors import InputError
from eojev.core.features import COLOUR, FeatureSpec
from eojev.tasks.questions import TaskQuestion

FeatureSet = tuple[FeatureSpec, ...]


def readable_by(name: str, question: TaskQuestion, specs: Iterable[FeatureSpec]) -> list[FeatureSpec]:
    """All but the hidden states of other questions, and the answers to those that it does not come after."""
    allowed = {"hidden": (name,), "answers": question.after}
    return [spec for spec in specs if spec.kind not in allowed or spec.question in allowed[spec.kind]]


def usual_sets(usable: Sequence[FeatureSpec]) -> list[FeatureSet]:
    """The first is used where the labels are too few to compare any."""
    vision = tuple(spec for spec in usable if spec.is_from_a_network and spec.kind != "hidden")
    hidden = tuple(spec for spec in usable if spec.kind == "hidden")
    bands = tuple(spec for spec in usable if spec.kind == "bands")
    earlier = tuple(spec for spec in usable if spec.kind == "answers")
    measured = bands or tuple(spec for spec in usable if spec == COLOUR)
    network = vision + hidden
    sets = [vision or measured, *((spec,) for spec in network), network, measured, network + measured]
    if earlier:
        sets += [measured + earlier, network + measured + earlier]
    return [each for each in dict.fromkeys(sets) if each]


def check_words(words: Sequence[str], known: Sequence[FeatureSpec]) -> None:
    for word in words:
        if not any(_stands_for(word, spec) for spec in known):
            names = dict.fromkeys(spec.name for spec in known)
            raise InputError(f"in this run: {unknown_name('feature', word, names)}")


def named_set(words: Sequence[str], usable: Sequence[FeatureSpec]) -> FeatureSet:
    chosen = tuple(spec for spec in usable if any(_stands_for(word, spec) for word in words))
    if not chosen:
        names = ", ".join(spec.name for spec in usable)
        raise InputError(f"a question can read none of {', '.join(words)}; it has {names}")
    return chosen


def _stands_for(word: str, spec: FeatureSpec) -> bool:
    """A word may stand for a kind: `bands` for those of every source, `model` for all that the model gives."""
    return word in (spec.name, spec.kind) or (word == "model" and spec.is_from_a_network)
