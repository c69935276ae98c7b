"""A SmolVLM checkpoint as a decision model.

An option's logit is the log-probability of its words as the reply, less the same for a flat grey image. The
difference takes out the model's taste for short and common words.
"""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tokens import Vocabulary
from d3_runtime.families.chat.config import ChatConfig
from d3_runtime.families.chat.network import Network
from d3_runtime.families.chat.openings import OpeningCache
from d3_runtime.families.chat.prompt import Query, QueryWriter
from d3_runtime.families.chat.tree import TokenTree
from d3_runtime.kernels.selection import Kernels, select_kernels
from d3_runtime.kernels.transfer import upload
from d3_runtime.local.budget import TokenBudget, Work
from d3_runtime.local.features import EncodedImage, vision_features
from d3_runtime.local.model import LocalModel
from d3_runtime.local.parts import Toolkit
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.answer import Logits
from d3_runtime.protocol.features import FAST_SIDE
from d3_runtime.protocol.images import GREY, ImageReader, Picture
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.stopping import IsWanted, while_wanted

log = logging.getLogger(__name__)

REMEMBERED_GREY_SCORES = 4096
# In one forward pass. Attention over a tree costs the square of its size, so passes stay small.
CPU_TOKENS, GPU_TOKENS = 768, 4_096


class ChatModel(LocalModel):
    PARTS: ClassVar = {
        "text": "model.text_model.layers",
        "merger": "model.connector",
        "vision": "model.vision_model.encoder.layers",
    }

    def __init__(self, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        self.settings = checkpoint.read_settings("config.json", ChatConfig)
        vocabulary = Vocabulary(checkpoint, default_class="GPT2Tokenizer")
        context = self.settings.text_config.max_position_embeddings
        self.writer = QueryWriter(vocabulary, self.settings.tokens_per_image, context)
        super().__init__(checkpoint, placement, image_reader)
        log.warning("%s is a general chat model, not EO-Jev. Its answers are weak and uncalibrated.", self.name)

    def wanted_logits(self, requests: Sequence[Request], wanted: Sequence[IsWanted]) -> list[dict[str, Logits] | None]:
        asked = []
        own_work = []
        grey_wanted_by: dict[Query, list[IsWanted]] = {}
        for number, (request, is_wanted) in enumerate(zip(requests, wanted, strict=True)):
            queries = while_wanted(is_wanted, functools.partial(self.writer.queries, request)) or []
            asked.append(queries)
            for query in queries:
                own_work.append(_work(query, number, is_wanted))
                if query.pictures:
                    grey_wanted_by.setdefault(query.showing(GREY), []).append(is_wanted)

        with self._running():
            remembered = {grey: self._grey_scores[grey] for grey in grey_wanted_by if grey in self._grey_scores}
            new = [grey for grey in grey_wanted_by if grey not in remembered]
            grey_work = [_work(grey, None, functools.partial(_any_wants, grey_wanted_by[grey])) for grey in new]
            scored = self._score(grey_work + own_work) | remembered
            self._grey_scores.update({grey: scored[grey] for grey in new if grey in scored})

        results: list[dict[str, Logits] | None] = []
        for request, queries, is_wanted in zip(requests, asked, wanted, strict=True):
            if is_wanted():
                logits = [_less_grey(query, scored) for query in queries]
                results.append(dict(zip(request.questions, logits, strict=True)))
            else:
                results.append(None)
        return results

    def _score(self, work: Sequence[Work[Query]]) -> dict[Query, Logits]:
        """Of the queries that stayed wanted."""
        pairs = zip(work, self.budget.run_wanted(work, self._forward), strict=True)
        return {each.item: logits for each, logits in pairs if logits is not None}

    def _forward(self, queries: Sequence[Query]) -> list[Logits]:
        tree = TokenTree(queries)
        images = self.images.get(tree.pictures)
        totals = self._reply_scores(tree, images, self._openings).cpu().numpy()
        scores = np.split(totals, np.cumsum([len(query.replies) for query in queries])[:-1])
        encoded = dict(zip(tree.pictures, images, strict=True))
        seen = vision_features([[encoded[picture] for picture in query.pictures] for query in queries])
        return list(map(Logits, scores, map(len, queries), seen))

    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, Tensor]]:
        asked = [self.writer.queries(request) for request in requests]
        own = [query for queries in asked for query in queries]
        queries = list(dict.fromkeys([*own, *(query.showing(GREY) for query in own)]))
        tree = TokenTree(queries)
        totals = self._reply_scores(tree, self._encode_afresh(tree.pictures), None)
        scores = dict(zip(queries, totals.split([len(query.replies) for query in queries]), strict=True))
        logits = iter(scores[query] - scores[query.showing(GREY)] * bool(query.pictures) for query in own)
        return [{name: next(logits) for name in request.questions} for request in requests]

    def forget(self) -> None:
        super().forget()
        self._grey_scores: LRUCache[Query, Logits] = LRUCache(REMEMBERED_GREY_SCORES)

    def forget_pictures(self) -> None:
        super().forget_pictures()
        self._openings = OpeningCache(2 * self.images.max_bytes)

    def _reply_scores(self, tree: TokenTree, images: Sequence[EncodedImage], openings: OpeningCache | None) -> Tensor:
        """[replies]: the log-probability of each. `images` are those of `tree.pictures`."""
        ids = torch.tensor(tree.ids)
        x = upload(self.network.get_input_embeddings()(ids).float(), self.device)
        if images:
            x[ids == self.writer.image_id] = torch.cat([image.embedding for image in images]).float()
        known = [key for key in tree.openings if openings and key in openings]
        old = np.array([node for key in known for node in tree.openings[key]], int)
        new = np.setdiff1d(np.arange(len(ids)), old)
        order = np.concatenate([old, new])
        sees = torch.from_numpy(tree.visibility()[np.ix_(new, order)]).to(self.device)
        past = openings.past(known) if openings else None
        hidden, keys_and_values = self.network.model.text_model(x[new], sees, past)
        place = torch.from_numpy(np.argsort(order)).to(self.device)
        for key, opening in tree.openings.items():
            if openings and key not in known:
                openings.keep(key, keys_and_values, place[opening])
        nodes, tokens, replies = torch.tensor(tree.predictions, device=self.device).T
        predictors, predictor_of_token = nodes.unique(return_inverse=True)
        log_probabilities = self.network.lm_head(hidden[place[predictors] - len(old)]).log_softmax(-1)
        of_tokens = log_probabilities[predictor_of_token, tokens]
        return of_tokens.new_zeros(tree.predictions[-1][2] + 1).index_add(0, replies, of_tokens)

    def pixel_values(self, pictures: Sequence[Picture], side: int | None = None) -> Tensor:
        """[pictures, 3, side, side] from -1 to 1: each picture whole, with no splitting into crops."""
        size = (side or self.settings.vision_config.image_size,) * 2
        resized = [Image.fromarray(picture.pixels).resize(size, Image.Resampling.LANCZOS) for picture in pictures]
        pixels = torch.from_numpy(np.array(resized)).to(self.device).permute(0, 3, 1, 2)
        return pixels / 127.5 - 1

    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[EncodedImage]:
        backbone = self.network.model
        encoded: list[EncodedImage] = []
        # One image already fills a CPU, and its activations stay in the cache.
        for pixels in self.pixel_values(pictures).split(1 if self.placement.on_cpu else len(pictures)):
            patches, early = backbone.vision_model(pixels)
            last = patches.detach().mean(1, dtype=torch.float32)
            encoded += map(EncodedImage, backbone.connector(patches), early, last)
        return encoded

    def _fast_features(self, pictures: Sequence[Picture]) -> Tensor:
        return self.network.model.vision_model.early_features(self.pixel_values(pictures, FAST_SIDE))

    def _image_tokens(self, picture: Picture) -> int:
        return self.writer.tokens_per_image

    def _new_budget(self, placement: Placement) -> TokenBudget:
        return TokenBudget(CPU_TOKENS if placement.on_cpu else GPU_TOKENS)

    def _select_kernels(self, placement: Placement) -> Kernels:
        if not placement.on_cpu:  # Torch's own are enough for so small a model, which then needs no extra.
            return Kernels()
        return select_kernels(placement, self.settings.shapes(), CPU_TOKENS)

    def _new_network(self, placement: Placement, kernels: Kernels) -> Network:
        return Network(Toolkit(kernels, placement.dtype), self.settings)


def _work(query: Query, request_number: int | None, is_wanted: IsWanted) -> Work[Query]:
    family = (request_number, query.pictures)
    return Work(query, own=query.own_tokens, shared=len(query.opening), family=family, is_wanted=is_wanted)


def _any_wants(wanted: Iterable[IsWanted]) -> bool:
    return any(is_wanted() for is_wanted in wanted)


def _less_grey(query: Query, scored: Mapping[Query, Logits]) -> Logits:
    own = scored[query]
    if not query.pictures:
        return own
    return replace(own, values=own.values - scored[query.showing(GREY)].values)
