"""Many prompts and replies as one tree of tokens, so that whatever they start with is computed once."""

from collections.abc import Iterable, Sequence

import numpy as np

from d3_runtime.families.chat.prompt import Query
from d3_runtime.protocol.images import Picture

NO_PARENT = -1


class TokenTree:
    def __init__(self, queries: Sequence[Query]) -> None:
        self.ids: list[int] = []
        self.parents: list[int] = []
        self.pictures: list[Picture] = []  # in the order of their tokens
        # One entry per token of every reply: the node that predicts it, its id, and the reply's number.
        self.predictions: list[tuple[int, int, int]] = []
        self._children: dict[tuple[int, int], int] = {}
        # Image tokens share an id whatever they show, so each set of pictures starts a tree of its own.
        self.openings: dict[tuple[bytes, ...], list[int]] = {}  # their nodes, by the pictures' digests
        reply_number = 0
        for query in queries:
            if (key := tuple(picture.digest for picture in query.pictures)) not in self.openings:
                self.pictures += query.pictures
                root = self._add(NO_PARENT, query.opening[0])
                self.openings[key] = self._follow(root, query.opening[1:])
            asked = self._follow(self.openings[key][-1], query.rest)[-1]
            for reply in query.replies:
                nodes = self._follow(asked, reply[:-1])
                self.predictions += [(node, token, reply_number) for node, token in zip(nodes, reply, strict=True)]
                reply_number += 1

    def visibility(self) -> np.ndarray:
        """[nodes, nodes]: each node sees itself and its ancestors."""
        sees = np.eye(len(self.ids), dtype=bool)
        for node, parent in enumerate(self.parents):
            if parent != NO_PARENT:
                sees[node] |= sees[parent]
        return sees

    def _follow(self, node: int, tokens: Iterable[int]) -> list[int]:
        """The path from `node` along `tokens`, grown where it does not exist yet."""
        path = [node]
        for token in tokens:
            step = (path[-1], token)
            path.append(self._children[step] if step in self._children else self._add(*step))
        return path

    def _add(self, parent: int, token: int) -> int:
        self._children[parent, token] = len(self.ids)
        self.ids.append(token)
        self.parents.append(parent)
        return len(self.ids) - 1
