"""How a run shows in a notebook."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eojev.results import Results


def notebook_view(results: "Results") -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in results.statuses().items())
    heading = escape(f"{results.path}: {statuses}")
    picture = f'<img alt="The answers" style="max-width:100%" src="{results.plot().data_url()}">'
    return f'<div class="tex2jax_ignore"><p><b>{heading}</b></p>{picture}</div>'
