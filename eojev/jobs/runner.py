"""`eojev.run`"""

import os
from dataclasses import replace
from pathlib import Path

from d3_runtime import DecisionModel
from eojev.asking.encoders import DEFAULT_ENCODER, EncoderChoice, recorded_choice, usual_side
from eojev.asking.loaders import Loader, ModelLike, loader_of
from eojev.asking.models import DEFAULT_MODEL, Device, DType, is_server
from eojev.asking.overlaid import NoModel, OverlaidModel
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
from eojev.sources.vector_objects import AreaLike, VectorsLike
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.plan import Plan
from eojev.store.scratch import Scratch
from eojev.tasks.task import Task, TaskLike

LEAST_AGREEMENT = 0.5


def run(
    source: SourceLike,
    task: TaskLike | None = None,
    *,
    out: PathLike | None = None,
    model: ModelLike | None = None,
    device: Device = None,
    dtype: DType = None,
    quantize: str | None = None,
    tile: LengthLike | None = None,
    stride: LengthLike | None = None,
    features: VectorsLike | None = None,
    margin: LengthLike | None = None,
    aoi: AreaLike | None = None,
    pairs: bool | None = None,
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
    agree: float | None = None,
    fast: bool = False,
    encoder: PathLike | None = None,
    band_statistics: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Answer a task's questions for every chip of a source. Called again with the same `out`, it resumes.

    Args:
        source: A path, pattern, URL, NumPy array, PIL image, xarray DataArray or Dataset, pystac item or collection, or
            Hugging Face data set; a list of them; or a dict of views of one ground, as in `{"pre": a, "post": b}`.
            Several dates of one ground give a row for each chip and date.
        task: A dict, a YAML or JSON file, or the name of a bundled task. JSON Lines rows may bring their own.
        out: The run's folder. Without one, it lasts as long as its results do, unless you `save` them.
        model: A loaded model, or what `eojev.load` takes. The default is EO-Jev, which is loaded only if it is needed.
        device: As for `eojev.load`.
        dtype: As for `eojev.load`. The default is what the resumed run, or else the policy or the head, has recorded.
        quantize: As for `eojev.load`.
        tile: Cut scenes into chips of this many pixels (`64`) or metres (`"640m"`).
        stride: The step between tiles. The default is `tile`.
        features: A vector file, a GeoDataFrame, a data frame with latitude and longitude, or shapely geometries. Each
            feature gets a chip, at least `tile` in size.
        margin: The context around a feature. The default is a quarter of its size.
        aoi: Any of those, or bounds in degrees as (west, south, east, north). Only the chips that touch it are made.
        pairs: Show each date beside the one before it. The default is to do so for a task that compares two dates.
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
        agree: Ask the model about as few chips as it takes for this share of them, such as 0.97, to get its answers.
            A head that learns from the model answers the others.
        fast: Only compute quick features to teach a head on, and ask nothing. They come from the encoder or, where only
            `model` is given, from that model's own vision tower.
        encoder: A vision encoder of transformers, as a Hub id or a folder. The default is the head's, or else
            DINOv2-small. With neither `model` nor `head` nor `agree`, it stands for `fast`.
        band_statistics: Read every band, for heads to use.
        workers: The number of processes on this machine, one for each GPU.
        scheduler: The address of a Dask cluster.
    """
    if isinstance(model, OverlaidModel):
        head, policy = head or model.head, policy or model.policy
        if model.encoder and not encoder:
            encoder = model.encoder.identity.location
        model = None if isinstance(model.model, NoModel) else model.model
    head = Head.load(head) if head else None
    policy = Policy.load(policy) if policy else None
    _check_the_cascade(head, policy, escalate, agree)
    _check_the_cluster(workers, scheduler, model, escalate)
    spec = SourceSpec.parse(
        source,
        tile=tile,
        stride=stride,
        features=features,
        margin=margin,
        aoi=aoi,
        pairs=pairs,
        min_valid=min_valid,
        max_cloud=max_cloud,
        sensor=sensor,
        bands=bands,
        scale=scale,
        offset=offset,
        range=range,
    )
    place = Scratch() if out is None else RunFolder(Path(out).expanduser())
    earlier = RunFolder(place.path).manifest_so_far()
    if earlier and not spec.footprints:
        spec = spec.model_copy(update={"aligns_dates": earlier.source.aligns_dates})
    chips = open_source(spec, Task.load(task))
    if not chips.questions:
        raise InputError("a run needs a task (-t), unless its source is rows with their own questions")
    report(chips.viewer.renderings)

    if encoder and model is None and not (head or agree):
        fast = True
    # With `fast`, an explicit model lends its own tower.
    wants_an_encoder = model is None if fast else agree is not None
    has_an_encoder = encoder or (head and head.encoder)
    if wants_an_encoder and not (has_an_encoder or _has_used_a_tower(head, earlier)):
        encoder = DEFAULT_ENCODER
    load_encoder = _encoder_choice(encoder, head, policy, chips, device, dtype)

    load_model = _loader(model or DEFAULT_MODEL, device, dtype, quantize, has_company=load_encoder is not None)
    load_escalation = None
    if escalate is True or (agree and not escalate):
        load_escalation = load_model
    elif escalate:
        load_escalation = _loader(escalate, device, dtype, quantize, has_company=True)
    plan = _plan(chips, head, band_statistics, asks=not (fast or agree), encodes=fast or load_encoder is not None)
    job = Job(
        spec=spec,
        task=chips.task,
        plan=plan,
        load_model=load_model,
        head=head,
        policy=policy,
        load_escalation=load_escalation,
        load_encoder=load_encoder,
        agree=agree,
        is_model_named=model is not None,
    )
    return execute(job, chips, place, workers, scheduler)


def _check_the_cascade(head: Head | None, policy: Policy | None, escalate: object, agree: float | None) -> None:
    if agree is None:
        if escalate and not (head and policy):
            raise InputError(
                "--escalate needs --head and --policy: the policy says which of the head's answers stand. "
                "--agree makes both from the model's own answers"
            )
    elif not (isinstance(agree, float | int) and LEAST_AGREEMENT <= agree < 1):
        raise InputError(f"--agree is a share from {LEAST_AGREEMENT} to under 1, such as 0.97 for 97%, not {agree!r}")
    elif head or policy:
        raise InputError("--agree makes its own head; with --head and --policy, use --escalate")


def _check_the_cluster(workers: int | None, scheduler: str | None, model: object, escalate: object) -> None:
    if workers is not None and (scheduler or workers < 1):
        raise InputError("give either --workers, from 1 up, or --scheduler")
    if (workers or scheduler) and (isinstance(model, DecisionModel) or isinstance(escalate, DecisionModel)):
        raise InputError("each worker loads the model itself, so give its name or folder, not a loaded model")


def _has_used_a_tower(head: Head | None, earlier: Manifest | None) -> bool:
    """Whether the fast pass of the head, or of the run so far, is a decision model's. The two kinds do not mix."""
    if head and any(spec.kind == "fast" for spec in head.model_features):
        return True
    return earlier is not None and earlier.plan.fast and earlier.encoder is None


def _encoder_choice(
    name: PathLike | None, head: Head | None, policy: Policy | None, source: Source, device: Device, dtype: DType
) -> EncoderChoice | None:
    if head and head.encoder:
        return recorded_choice((policy and policy.binding.encoder) or head.encoder, name, device, dtype)
    if name is None:
        return None
    return replace(EncoderChoice.of(name, device, dtype), picture_side=usual_side(source))


def _loader(model: ModelLike, device: Device, dtype: DType, quantize: str | None, *, has_company: bool) -> Loader:
    """A server or a loaded model refuses these options, unless `has_company` says that another network takes them."""
    is_loaded_here = isinstance(model, str | os.PathLike) and not is_server(model)
    if has_company and not is_loaded_here:
        return loader_of(model)
    return loader_of(model, device, dtype, quantize)


def _plan(source: Source, head: Head | None, band_statistics: bool, *, asks: bool, encodes: bool) -> Plan:
    """With a head, only what it needs."""
    features: list[FeatureSpec] = []
    if head:
        features += head.features
    elif band_statistics:
        features += source.viewer.band_features
    if encodes:
        features.append(FeatureSpec("fast"))
    left_to_the_model = [name for name in source.questions if not (head and name in head.questions)]
    return Plan.of(source.questions, left_to_the_model if asks else (), features)
