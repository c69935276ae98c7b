"""SmolVLM's chat prompt. The options are not listed, so their order cannot matter."""

from dataclasses import dataclass, replace

from d3_runtime.checkpoints.tokens import Vocabulary, check_characters, check_tokens
from d3_runtime.protocol.images import Picture
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.stopping import stop_if_unwanted

CLOSING = "Give a very brief answer."
NO, YES = "No", "Yes"


@dataclass(frozen=True)
class Query:
    """One question: a prompt, and the replies whose likelihood is wanted."""

    pictures: tuple[Picture, ...]
    opening: tuple[int, ...]  # up to the end of the images
    rest: tuple[int, ...]
    replies: tuple[tuple[int, ...], ...]

    @property
    def own_tokens(self) -> int:
        return len(self.rest) + sum(map(len, self.replies))

    def __len__(self) -> int:
        return len(self.opening) + self.own_tokens

    def showing(self, picture: Picture) -> "Query":
        return replace(self, pictures=(picture,) * len(self.pictures))


class QueryWriter:
    def __init__(self, vocabulary: Vocabulary, tokens_per_image: int, limit: int) -> None:
        self.vocabulary = vocabulary
        self.tokens_per_image = tokens_per_image
        self._limit = limit
        control = vocabulary.control
        self.image_id = control("<image>")
        border = control("<fake_token_around_image>")
        self._image = (border, control("<global-img>"), *[self.image_id] * tokens_per_image, border)
        self._start = control("<|im_start|>")
        self._assistant_turn = (control("<end_of_utterance>"), *vocabulary.text("\nAssistant:"))

    def queries(self, request: Request) -> list[Query]:
        text = self._text
        opening = (self._start, *(text("User:") if request.pictures else ()), *self._image * len(request.pictures))
        role = "" if request.pictures else "User: "
        queries = []
        for name, question in request.questions.items():
            stop_if_unwanted()
            body = "\n".join(filter(None, [request.state, question.instructions, CLOSING]))
            # The model starts its replies with a capital letter.
            replies = tuple(text(f" {option[:1].upper()}{option[1:]}") for option in question.option_texts(NO, YES))
            queries.append(Query(request.pictures, opening, text(role + body) + self._assistant_turn, replies))
            check_tokens(len(queries[-1]), self._limit, name)
        return queries

    def _text(self, text: str) -> tuple[int, ...]:
        check_characters(text, self._limit)
        return self.vocabulary.text(text)
