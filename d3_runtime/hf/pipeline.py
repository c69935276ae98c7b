"""`pipeline("decision")` on this engine."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

from tqdm.auto import tqdm
from transformers import Pipeline

from d3_runtime.hf.inputs import as_request, is_image
from d3_runtime.hf.model import MODEL_OPTIONS
from d3_runtime.hf.rows import data_set_inputs, frame_inputs, is_data_set, is_frame
from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.errors import CheckpointError, RequestError
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import REQUEST_KEYS, Request
from d3_runtime.protocol.values import refuse_unknown_keys

TASK = "decision"
OVERLAY_OPTIONS = ("head", "policy")
# All that `pipeline` reads from the config of a model object.
NO_CONFIG = SimpleNamespace(_commit_hash=None)


@dataclass(frozen=True)
class NotYetLoaded:
    """`pipeline` names the device only after it has asked for the model, so loading waits until then."""

    load: Callable[..., DecisionModel]
    config: ClassVar = NO_CONFIG
    device: ClassVar = None


class DecisionPipeline(Pipeline):
    stock_class: ClassVar[Any] = None  # transformers' own decision pipeline, from 5.23 on
    overlay: ClassVar[Any] = None  # See `register`.
    # We need none of these. None means "if there is one", which is what the stock pipeline needs.
    _load_tokenizer = _load_processor = None
    _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __new__(cls, model: Any, **options: Any) -> Any:
        if isinstance(model, DecisionModel | NotYetLoaded):
            return super().__new__(cls)
        return cls.stock_class(model=model, **options)

    def __init__(
        self,
        model: Any,
        device: Any = None,
        batch_size: int | None = None,
        permutation_average: bool | None = None,
        **others: Any,
    ) -> None:
        """`others` may hold the options of `from_pretrained`, and a request's fields as defaults for every call."""
        known = (*MODEL_OPTIONS, *REQUEST_KEYS, *OVERLAY_OPTIONS)
        # transformers adds keywords of its own, which differ by version, so only a near miss can be refused.
        like_ours = [key for key in others if difflib.get_close_matches(key, known, cutoff=0.8)]
        refuse_unknown_keys(dict.fromkeys(like_ours), known)
        for_loading = {key: value for key, value in others.items() if key in MODEL_OPTIONS}
        # The base class would move the model by its own rules, and batch by padding. The engine does both.
        if isinstance(model, NotYetLoaded):
            model = model.load(**for_loading) if device is None else model.load(device=device, **for_loading)
        elif for_loading:
            raise CheckpointError(f"{', '.join(for_loading)} goes with a model's name, not with a loaded model")
        elif device is not None:
            model.to(device)
        overlays = {key: others[key] for key in OVERLAY_OPTIONS if others.get(key)}
        if overlays:
            if DecisionPipeline.overlay is None:
                raise CheckpointError("a head or a policy needs eojev.register()")
            model = DecisionPipeline.overlay(model, **overlays)
        self.task = TASK
        self.model = model
        self._batch_size = batch_size
        self._permutation_average = permutation_average
        self._defaults = {key: value for key, value in others.items() if key in REQUEST_KEYS}

    @property
    def device(self) -> Any:
        return getattr(self.model, "device", None)

    def __call__(
        self,
        inputs: Any = None,
        *,
        batch_size: int | None = None,
        num_workers: int | None = None,
        permutation_average: bool | None = None,
        **fields: Any,
    ) -> Response | Iterable[Response]:
        """A whole response for each input, in order.

        An input is a request dict, an image, a list of one request's images, or a state. `fields`, such as `questions`,
        hold for every input. A list or a DataFrame of inputs gives a list. A data set or a generator is read a batch at
        a time, as its responses are taken. `batch_size` is in requests, and `num_workers` is accepted and unused.
        """
        refuse_unknown_keys(fields, REQUEST_KEYS)
        shared = {key: value for key, value in fields.items() if value is not None}
        average = self._permutation_average if permutation_average is None else permutation_average
        many = _each_of(inputs)
        if many is None:
            return self.model.decide([self._parse(inputs, shared)], permutation_average=average)[0]

        batches = self._batches(many, shared, batch_size or self._batch_size)
        responses = (each for batch in batches for each in self._answer(batch, average))
        if isinstance(inputs, list | tuple) or is_frame(inputs):
            return list(tqdm(responses, "Requests", total=len(inputs), delay=5, leave=False, disable=None))
        return Responses(responses, len(inputs)) if isinstance(inputs, Sized) else responses

    def __repr__(self) -> str:
        return f"DecisionPipeline({self.model!r})"

    def save_pretrained(self, save_directory: Any, **_: Any) -> None:
        # The stock method would copy this module's source into the checkpoint.
        self.model.save_pretrained(save_directory)

    # The base class demands its four stages. `decide` is all of them.
    _sanitize_parameters = preprocess = _forward = postprocess = None

    def _parse(self, given: Any, shared: Mapping[str, Any]) -> Request:
        request = self._defaults | as_request(given, shared)
        if "questions" not in request and not self.model.has_own_questions:
            raise RequestError("pass questions=, or request dicts that have their own")
        return self.model.parse(request)

    def _batches(self, inputs: Iterable[Any], shared: Mapping[str, Any], size: int | None) -> Iterator[list[Request]]:
        """By default, each has enough questions to fill the device. It is handed on before the next input is read."""
        batch: list[Request] = []
        questions = 0
        for number, given in enumerate(inputs):
            try:
                batch.append(self._parse(given, shared))
            except RequestError as error:
                raise type(error)(f"request {number}: {error}") from None
            questions += len(batch[-1].questions)
            is_full = len(batch) >= size if size else questions >= self.model.batch_size
            if is_full:
                yield batch
                batch, questions = [], 0
        if batch:
            yield batch

    def _answer(self, batch: list[Request], average: bool | None) -> Iterator[Response]:
        # Copies, without the features: a long list of responses would keep 30 kB of them for each question.
        return map(Response, self.model.decide(batch, permutation_average=average))


def _each_of(inputs: Any) -> Iterable[Any] | None:
    """None for a single input."""
    if is_frame(inputs):
        return frame_inputs(inputs)
    if is_data_set(inputs):
        return data_set_inputs(inputs)
    is_single = isinstance(inputs, str | Mapping) or is_image(inputs) or not isinstance(inputs, Iterable)
    return None if is_single else inputs


class Responses(Sequence[Response]):
    """Those to a data set. Each is computed when it is first needed."""

    def __init__(self, coming: Iterator[Response], length: int) -> None:
        self._coming = coming
        self._length = length
        self._done: list[Response] = []

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        wanted = range(self._length)[index]
        if isinstance(wanted, range):
            return [self[each] for each in wanted]
        for response in itertools.islice(self._coming, max(0, wanted + 1 - len(self._done))):
            self._done.append(response)
        if wanted >= len(self._done):
            raise RequestError(
                f"the data set's responses stopped at request {len(self._done)}; call the pipeline again"
            )
        return self._done[wanted]
