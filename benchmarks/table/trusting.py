"""Features that work on a finished run: from teaching to the certified map, and search."""

import functools
import time
from collections.abc import Callable, Iterator

import eojev
from benchmarks.processes import Measured, command, peak_mib
from benchmarks.table.inputs import Inputs
from benchmarks.table.timing import Case, Row, cold_rival, seconds_of, warm, warm_rival

EXAMPLE = "r12_c7"
QUEUE = 100


def read_features(inputs: Inputs):
    import pyarrow as pa

    for file in sorted(inputs.run.glob("parts/features-*")):
        table = pa.ipc.open_file(pa.memory_map(str(file))).read_all()
        widest = max(table.columns[1:], key=lambda column: column.type.list_size)
        yield widest.combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def reading_the_table(inputs: Inputs):
    """Arrow's read of the table"""
    import pyarrow.parquet as pq

    return functools.partial(pq.read_table, inputs.taught / "results.parquet")


def one_product(inputs: Inputs):
    """one product over the features"""
    return lambda: [wide @ wide[:3].T for wide in (stored.astype("float32") for stored in read_features(inputs))]


def scikit_learn(inputs: Inputs):
    """scikit-learn's cross-validated fit"""
    import warnings

    import numpy as np
    import pandas as pd
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.preprocessing import scale

    def fit() -> None:
        labels = pd.read_csv(inputs.labels("diverse"))
        ids = pd.read_parquet(inputs.run / "results.parquet", columns=["id"])["id"]
        features = np.concatenate(list(read_features(inputs)))[pd.Index(ids).get_indexer(labels["id"])]
        with warnings.catch_warnings(action="ignore"):
            LogisticRegressionCV(Cs=5).fit(scale(features.astype("float32")), labels["cover"])

    return fit


def teach(inputs: Inputs):
    return functools.partial(eojev.teach, inputs.run, inputs.labels("diverse"))


def apply(inputs: Inputs):
    return functools.partial(eojev.apply, inputs.copy_of_run(), head=inputs.head, policy=inputs.policy)


def calibrate(inputs: Inputs):
    return functools.partial(eojev.calibrate, inputs.taught, inputs.labels("random"))


def evaluate(inputs: Inputs):
    return functools.partial(eojev.evaluate, inputs.taught, inputs.labels("random"))


def estimate(inputs: Inputs):
    return functools.partial(eojev.estimate, inputs.taught, inputs.labels("random"))


def page(inputs: Inputs):
    return functools.partial(eojev.review, inputs.run, inputs.new(".html"), diverse=QUEUE)


def find(inputs: Inputs):
    return lambda: eojev.open_run(inputs.run).find(EXAMPLE)


COMMANDS: dict[Case, Callable[[Inputs], list]] = {
    teach: lambda given: ["teach", given.run, "--labels", given.labels("diverse"), "-o", given.new(".safetensors")],
    apply: lambda given: ["apply", given.copy_of_run(), "--head", given.head, "--policy", given.policy],
    calibrate: lambda given: ["calibrate", given.taught, "--labels", given.labels("random"), "-o", given.new(".json")],
    evaluate: lambda given: ["evaluate", given.taught, "--labels", given.labels("random")],
    estimate: lambda given: ["estimate", given.taught, "--labels", given.labels("random")],
    page: lambda given: ["review", given.run, "--diverse", QUEUE, "-o", given.new(".html")],
    find: lambda given: ["find", given.run, "--like", EXAMPLE],
}


def rows(case: Case, rival: Case, inputs: Inputs) -> Iterator[Row]:
    inputs.policy  # noqa: B018 (makes all the inputs)
    size = f"{inputs.chips:,} chips"
    yield Row(size, "Python", warm(case, inputs), warm_rival(rival, inputs))
    yield Row(size, "command", command(*COMMANDS[case](inputs)), cold_rival(rival, inputs))


def workbench(inputs: Inputs) -> Iterator[Row]:
    """Through the requests that its page makes. `benchmarks.workbench` times it in a browser."""
    import pandas as pd

    from benchmarks.table.making import true_classes
    from tests.support.workbench import Client, review_command

    inputs.policy  # noqa: B018 (makes all the inputs)
    table, product = warm_rival(reading_the_table, inputs), warm_rival(one_product, inputs)
    ids = eojev.open_run(inputs.run).table["id"].to_pandas()
    truth = pd.Series(true_classes(inputs, ids))
    taught = truth[ids.isin(pd.read_csv(inputs.labels("diverse"))["id"][:150])]
    run = inputs.copy_of_run()
    start = time.perf_counter()
    with review_command(run, "--no-browser") as (process, url):
        client = Client(url, "cover")

        def row(step: str, seconds: float, rival) -> Row:
            return Row(f"{inputs.chips:,} chips", step, Measured(None, seconds, peak_mib(process.pid)), rival)

        def settled(request: Callable[[], object]) -> float:
            return seconds_of(lambda: (request().raise_for_status(), client.status()))

        client.post("upcoming", question="cover").raise_for_status()
        yield row("to the first chip", time.perf_counter() - start, table)
        for label, own in taught[1:].groupby(taught):
            client.label(own.index.tolist(), label).raise_for_status()
        client.status()
        yield row("a label, to its map", settled(lambda: client.label([int(taught.index[0])], taught.iloc[0])), product)
        yield row("lookalikes", settled(lambda: client.get("lookalikes", chip=123)), product)
        yield row("to the audit", settled(lambda: client.post("freeze", max_error=0.1)), table)
        client.audit(lambda ask: truth[ask["chip"]], 150)
        client.status()
        yield row("to the certified map", settled(lambda: client.post("stop")), table)


RIVALS = {
    teach: scikit_learn,
    apply: one_product,
    calibrate: reading_the_table,
    evaluate: reading_the_table,
    estimate: reading_the_table,
    page: one_product,
    find: one_product,
}
FEATURES = {case.__name__: functools.partial(rows, case, rival) for case, rival in RIVALS.items()}
FEATURES["workbench"] = workbench
