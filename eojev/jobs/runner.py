"""`eojev.run`"""

import os
from pathlib import Path

from d3_runtime import DecisionModel
from eojev.asking.loaders import Loader, ModelLike, loader_of
from eojev.asking.models import DEFAULT_MODEL, Device, DType, is_server
from eojev.asking.overlaid import OverlaidModel
from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.core.files import PathLike
from eojev.imagery.options import BandsLike, RangeLike
from eojev.imagery.recipes import report
from eojev.jobs.execution import execute
from eojev.jobs.job import Job
from eojev.overlays.head import Head, HeadLike
from eojev.overlays.policy import Policy, PolicyLike
from eojev.results.handle import Results
from eojev.sources.base import Source
from eojev.sources.inputs import SourceLike
from eojev.sources.kinds import open_source
from eojev.sources.spec import ByView, LengthLike, SourceSpec
from eojev.store.folder import RunFolder
from eojev.store.plan import Plan
from eojev.tasks.task import Task, TaskLike


def run(
    source: SourceLike,
    task: TaskLike | None = None,
    *,
    out: PathLike,
    model: ModelLike = DEFAULT_MODEL,
    device: Device = None,
    dtype: DType = None,
    quantize: str | None = None,
    tile: LengthLike | None = None,
    stride: LengthLike | None = None,
    features: PathLike | None = None,
    margin: LengthLike | None = None,
    aoi: PathLike | None = None,
    min_valid: float | None = None,
    max_cloud: float | None = None,
    sensor: ByView[str] = None,
    bands: ByView[BandsLike] = None,
    scale: ByView[float] = None,
    offset: ByView[float] = None,
    range: ByView[RangeLike] = None,
    head: HeadLike | None = None,
    policy: PolicyLike | None = None,
    escalate: bool | ModelLike = False,
    fast: bool = False,
    band_statistics: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Answer a task's questions for every chip of a source. Called again, it resumes.

    Args:
        source: A path, pattern, URL, NumPy array, PIL image or pystac item; a list of them; or a dict of views of one
            ground, such as `{"pre": ..., "post": ...}`.
        task: A dict, a YAML or JSON file, or the name of a bundled task. JSON Lines rows may bring their own.
        out: The run's folder.
        model: A loaded model, or what `eojev.load` takes.
        device: As for `eojev.load`.
        dtype: As for `eojev.load`. The default is what the resumed run, or else the policy or the head, has recorded.
        quantize: As for `eojev.load`.
        tile: Cut scenes into chips of this many pixels (`64`) or metres (`"640m"`).
        stride: The step between tiles. The default is `tile`.
        features: A vector file. Each feature gets a chip, at least `tile` in size.
        margin: The context around a feature. The default is a quarter of its size.
        aoi: A vector file. Only the chips that touch its area are made.
        min_valid: Skip chips with a smaller share of valid ground, from 0 to 1.
        max_cloud: Skip chips with a larger share of cloud, from 0 to 1.
        sensor: As for `eojev.read`. This and the next four also take a dict with a value for each named source.
        bands: As for `eojev.read`.
        scale: As for `eojev.read`.
        offset: As for `eojev.read`.
        range: As for `eojev.read`.
        head: Answers the questions that it was taught. Only what it reads is computed for those.
        policy: Marks the answers that it accepts.
        escalate: Ask the model, or this other one, wherever the policy does not accept the head's answer.
        fast: Only compute quick features to teach a head on, and ask nothing.
        band_statistics: Read every band, for heads to use.
        workers: The number of processes on this machine, one for each GPU.
        scheduler: The address of a Dask cluster.
    """
    if isinstance(model, OverlaidModel):
        head, policy = head or model.head, policy or model.policy
        model = model.model
    head = Head.load(head) if head else None
    policy = Policy.load(policy) if policy else None
    if escalate and not (head and policy):
        raise InputError("--escalate needs --head and --policy: the policy says which of the head's answers stand")
    if workers is not None and (scheduler or workers < 1):
        raise InputError("give either --workers, from 1 up, or --scheduler")
    if (workers or scheduler) and (isinstance(model, DecisionModel) or isinstance(escalate, DecisionModel)):
        raise InputError("each worker loads the model itself, so give its name or folder, not a loaded model")
    spec = SourceSpec.parse(
        source,
        tile=tile,
        stride=stride,
        features=features,
        margin=margin,
        aoi=aoi,
        min_valid=min_valid,
        max_cloud=max_cloud,
        sensor=sensor,
        bands=bands,
        scale=scale,
        offset=offset,
        range=range,
    )
    chips = open_source(spec, Task.load(task))
    if not chips.questions:
        raise InputError("a run needs a task (-t), unless its source is rows with their own questions")
    report(chips.viewer.renderings)

    load_model = loader_of(model, device, dtype, quantize)
    load_escalation: Loader | None
    if isinstance(escalate, bool):
        load_escalation = load_model if escalate else None
    elif isinstance(escalate, str | os.PathLike) and not is_server(escalate):
        load_escalation = loader_of(escalate, device, dtype, quantize)
    else:
        load_escalation = loader_of(escalate)
    job = Job(spec, chips.task, _plan(chips, head, fast, band_statistics), load_model, head, policy, load_escalation)
    return execute(job, chips, RunFolder(Path(out).expanduser()), workers, scheduler)


def _plan(source: Source, head: Head | None, fast: bool, band_statistics: bool) -> Plan:
    """With a head, only what it needs."""
    features: list[FeatureSpec] = []
    if head:
        features += head.features
    elif band_statistics:
        features += source.viewer.band_features
    if fast:
        return Plan.of(source.questions, (), [*features, FeatureSpec("fast")])
    left_to_the_model = [name for name in source.questions if not (head and name in head.questions)]
    return Plan.of(source.questions, left_to_the_model, features)
