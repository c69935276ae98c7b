"""An image-text model, such as SigLIP or CLIP, as a decision model.

An option's logit is how well its words match the image, less how well they match a flat grey image. The state and the
instructions play no part, since such a model cannot read a question.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoTokenizer

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tokens import check_characters
from d3_runtime.local.budget import TokenBudget, Work
from d3_runtime.local.features import by_request
from d3_runtime.local.placement import Placement
from d3_runtime.local.pretrained import load_network, read_config, through_transformers
from d3_runtime.local.resident import Resident
from d3_runtime.protocol.answer import Logits
from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.images import GREY, ImageReader, Picture, read_pictures
from d3_runtime.protocol.interfaces import DecisionModel, ImageEncoder, TextEncoder
from d3_runtime.protocol.questions import Question
from d3_runtime.protocol.request import Request

log = logging.getLogger(__name__)

# The words of an option are the mean of these. Any one alone favours some classes.
CAPTIONS = ("an aerial photo of {}.", "a low resolution satellite image of {}.", "{} seen from above.")
MODELS_THAT_CAN = 'Ask EO-Jev, or the model "small" (--model small)'
REMEMBERED_TEXTS = 4096
# Pictures or texts in one forward pass, and questions in one call.
CPU_PASS, GPU_PASS = 4, 256
CPU_BATCH, GPU_BATCH = 8, 256


class MatcherModel(Resident, DecisionModel, ImageEncoder, TextEncoder):
    _grey: np.ndarray | None

    def __init__(self, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        self._config = read_config(checkpoint)
        with through_transformers(checkpoint):
            self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
            self._processor = AutoImageProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)
        Resident.__init__(self, checkpoint, placement)
        DecisionModel.__init__(self, checkpoint.name, checkpoint.fingerprint(), image_reader)
        log.warning("%s is not EO-Jev. It matches an image with each option's words, and reads no question.", self.name)

    def check_questions(self, questions: Mapping[str, Question], images: int) -> None:
        for name, question in questions.items():
            if question.kind != "choice":
                raise RequestError(
                    f"question {name!r} is a {question.kind}, and {self.name} cannot read a question: it only makes "
                    f"a choice between named options. {MODELS_THAT_CAN}"
                )
            for text in _option_texts(question):
                self._check_length(text)
        if questions and images != 1:
            given = "a pair" if images == 2 else str(images)
            raise RequestError(f"{self.name} answers about one image, and not about {given}. {MODELS_THAT_CAN}")

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        images = self._image_embeddings([request.pictures[0] for request in requests])
        if self._grey is None:
            self._grey = self._image_embeddings([GREY])[0]
        scale = float(self.network.logit_scale.exp())
        distinct = dict.fromkeys(question for request in requests for question in request.questions.values())
        options = {question: self.text_features(_option_texts(question)) for question in distinct}
        results = []
        for request, image in zip(requests, images, strict=True):
            logits = {}
            for name, question in request.questions.items():
                logits[name] = Logits(scale * options[question] @ (image - self._grey), 0, {"embedding": image})
            results.append(logits)
        return results

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = False) -> list[dict[str, np.ndarray]]:
        """It has no shorter pass, so `fast` changes nothing."""
        groups = [read_pictures(images, self.image_reader) for images in requests]
        rows = self._image_embeddings([picture for group in groups for picture in group])
        return by_request("embedding", rows, groups)

    def text_features(self, texts: Sequence[str]) -> np.ndarray:
        for text in texts:
            self._check_length(text)
        with self._running(), self._mixed_precision():
            found = {text: self._texts[text] for text in texts if text in self._texts}
            new = [text for text in dict.fromkeys(texts) if text not in found]
            found.update(zip(new, self.budget.run([Work(text, 1) for text in new], self._encode_texts), strict=True))
            self._texts.update(found)
        return np.array([found[text] for text in texts])

    def forget(self) -> None:
        self._texts: LRUCache[str, np.ndarray] = LRUCache(REMEMBERED_TEXTS)
        self._grey = None

    def _image_embeddings(self, pictures: Sequence[Picture]) -> np.ndarray:
        """[pictures, features], each of length 1."""
        distinct = list(dict.fromkeys(pictures))
        with self._running(), self._mixed_precision():
            rows = self.budget.run([Work(picture, 1) for picture in distinct], self._encode_images)
        by_picture = dict(zip(distinct, rows, strict=True))
        return np.array([by_picture[picture] for picture in pictures])

    def _encode_images(self, pictures: Sequence[Picture]) -> list[np.ndarray]:
        # SigLIP's own bilinear scaling blurs a small chip, which costs it five points on EuroSAT.
        inputs = self._processor(list(map(_square, pictures)), resample=Image.Resampling.BICUBIC, return_tensors="pt")
        return _unit_rows(self.network.get_image_features(**inputs.to(self.device)).pooler_output)

    def _encode_texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        # SigLIP reads its last position, and was trained with every text padded to the full length.
        padding = "max_length" if self._config.model_type.startswith("siglip") else "longest"
        captions = [caption for text in texts for caption in _captions(text)]
        inputs = self._tokenize(captions, padding=padding, max_length=self._most_tokens, return_tensors="pt")
        embeddings = self.network.get_text_features(**inputs.to(self.device)).pooler_output
        return _unit_rows(normalize(embeddings.float(), dim=-1).unflatten(0, (len(texts), -1)).mean(1))

    def _check_length(self, text: str) -> None:
        if text in self._texts:
            return
        check_characters(text, self._most_tokens)
        with self._lock:  # Each call sets the tokenizer's padding.
            tokens = max(map(len, self._tokenize(_captions(text))["input_ids"]))
        if tokens > self._most_tokens:
            raise RequestError(
                f"{text[:40]!r}... takes {tokens:,} tokens as a caption, and {self.name} reads {self._most_tokens}; "
                "shorten it"
            )

    def _tokenize(self, captions: list[str], **options: Any) -> Any:
        return self._tokenizer(captions, split_special_tokens=True, truncation=False, verbose=False, **options)

    @property
    def _most_tokens(self) -> int:
        return self._config.text_config.max_position_embeddings

    def _loaded_network(self, placement: Placement) -> torch.nn.Module:
        return load_network(self.checkpoint, self._config, placement)

    def _new_budget(self, placement: Placement) -> TokenBudget:
        return TokenBudget(CPU_PASS if placement.on_cpu else GPU_PASS)

    def _batch_size(self) -> int:
        return CPU_BATCH if self.placement.on_cpu else GPU_BATCH


def _option_texts(question: Question) -> list[str]:
    return question.option_texts("no", "yes")


def _captions(text: str) -> list[str]:
    """In lower case, as these models were trained, and with the underscores of a folder's name as spaces."""
    words = text.lower().replace("_", " ").rstrip(". ")
    return [caption.format(words) for caption in CAPTIONS]


def _square(picture: Picture) -> Image.Image:
    """Some processors would crop the ends off a longer picture."""
    image = Image.fromarray(picture.pixels)
    side = min(max(image.size), 4 * min(image.size))
    return image.resize((side, side), Image.Resampling.BICUBIC)


def _unit_rows(embeddings: Tensor) -> list[np.ndarray]:
    return list(normalize(embeddings.float(), dim=-1).cpu().numpy())
