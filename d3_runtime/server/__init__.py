"""The System One HTTP API."""

from collections.abc import Callable


def import_server() -> Callable[..., None]:
    """`d3_runtime.server.listen.serve`, which needs packages that a plain install lacks."""
    import python_multipart  # noqa: F401 (Starlette would miss it only at the first upload.)

    from d3_runtime.server.listen import serve

    return serve
