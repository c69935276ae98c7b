"""The terminal. Results go to standard output; notices, progress and errors to standard error."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.bar import Bar
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eojev.core.names import counted

if TYPE_CHECKING:
    from d3_runtime import Response
    from eojev.overlays.view import RunView
    from eojev.store.agreement import Agreement

QUESTIONS_SUMMARISED = 12
MOST_OPTIONS_IN_FULL = 12  # Past this, options that no chip got are left out.
PROBLEMS_SHOWN = 5
DATES_ACROSS = 5

# No markup or emoji codes: brackets and colons in a user's text are text.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(self.format(record), style="yellow" if record.levelno >= logging.WARNING else "dim", soft_wrap=True)


def fail(message: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), message), soft_wrap=True)


def print_bars(title: str, rows: Iterable[tuple[str, float, str]]) -> None:
    """A bar chart of (name, share of 1, figure)."""
    rows = list(rows)
    longest = max((share for _, share, _ in rows), default=0)
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(overflow="fold")
    table.add_column()
    table.add_column(justify="right")
    for name, share, figure in rows:
        bar = Text("#" * round(30 * share)) if out.options.ascii_only else Bar(1, 0, share, width=30, color="cyan")
        table.add_row("", name, bar, figure, style="bold" if share == longest else None)
    out.print(title, style="bold")
    out.print(table)
    out.print()


def print_table(title: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    table = Table(box=None, show_header=bool(header), header_style="dim", padding=(0, 0, 0, 2))
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    out.print(title, style="bold")
    out.print(table)
    out.print()


def print_response(response: "Response", instructions: dict[str, str]) -> None:
    for name, options in response.bars().items():
        answer = response["answers"][name]
        title = f"{name}: {instructions[name]}" if instructions[name] else name
        if answer["type"] == "score":
            title += f" (expected level {answer['score']:.2f} of 0 to {len(options) - 1})"
        if answer["type"] == "number":
            interval = f"90% from {answer['low']:.3g} to {answer['high']:.3g}"
            title += f" (expected {answer['value']:.3g} {answer['unit']}, {interval}; {answer['calibration']})"
        print_bars(title, ((option, p, f"{p:.1%}") for option, p in options))
    out.print(f"{response['model']}, {response['usage']['input_tokens']:,} input tokens", style="dim")


def print_summary(view: "RunView") -> None:
    for name in list(view.questions)[:QUESTIONS_SUMMARISED]:
        _print_answers(view, name)
    out.print(f"{counted(view.chips_done, 'chip')}: {view.describe_statuses()}")
    for (status, message), count in list(view.problems().items())[:PROBLEMS_SHOWN]:
        out.print(f"  {status} ({count:,}): {message}", soft_wrap=True)
    if view.manifest.agreement and view.head is None and view.is_finished:
        _print_savings(view, view.manifest.agreement)
    out.print(f"Results are in {view.path}", soft_wrap=True)


def _print_savings(view: "RunView", agreement: "Agreement") -> None:
    chips, asked = view.statuses().get("ok", 0), view.chips_asked
    if 0 < asked < chips:
        saved = f"{chips - asked:,} calls saved, {chips / asked:.1f} times fewer"
        out.print(f"The model was asked about {asked:,} of {chips:,} chips: {saved}.", soft_wrap=True)
    out.print(agreement.promise(), soft_wrap=True)


def _print_answers(view: "RunView", name: str) -> None:
    counts = view.counts(name)
    total = sum(counts.values())
    if not total and not view.unanswered(name):
        out.print(f"{name}: no answers yet. `eojev review` teaches a head from your labels.", soft_wrap=True)
        return
    if len(counts) > MOST_OPTIONS_IN_FULL:
        counts = {option: count for option, count in counts.items() if count}
    title = f"{name}: {view.questions[name].instructions}"
    title += "".join(f" ({calibration})" for calibration in view.distinct("calibration", name))
    if len(view.manifest.dates) > 1:
        _print_by_date(view, name, title, list(counts))
    else:
        print_bars(title, ((option, count / max(total, 1), f"{count:,}") for option, count in counts.items()))
    answerers = [f"{answerer} ({count:,})" for answerer, count in view.distinct("answered_by", name).items()]
    if len(answerers) > 1:
        out.print(f"Answered by {' and '.join(answerers)}")
    for message, count in view.unanswered(name).items():
        out.print(f"No answer for {count:,}: {message}", soft_wrap=True)
    if view.is_judged(name):
        accepted = view.distinct("accepted", name).get(True, 0)
        out.print(f"Accepted {accepted:,} of {total:,}: {view.promise(name)}", soft_wrap=True)
        for reason, count in view.review_reasons(name).items():
            out.print(f"  for an analyst ({count:,}): {reason}", soft_wrap=True)


def _print_by_date(view: "RunView", name: str, title: str, options: Sequence[str]) -> None:
    dates = view.manifest.dates
    for start in range(0, len(dates), DATES_ACROSS):
        some = dates[start : start + DATES_ACROSS]
        counts = [view.counts(name, date) for date in some]
        print_table(title, [(option, *(f"{own[option]:,}" for own in counts)) for option in options], ("", *some))
