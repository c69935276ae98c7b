"""The one thread that does the slow work, so that no request waits for it."""

import logging
import threading
from collections.abc import Callable

from eojev.core.errors import DecisionError
from eojev.core.giving_way import giving_way_to

log = logging.getLogger(__name__)


class Worker:
    """Calls `catch_up` after `delay` seconds, and whenever it is woken. Wakings during a call lead to one more."""

    def __init__(self, catch_up: Callable[[], None], delay: float) -> None:
        self.problem: str | None = None  # with the last call
        self._catch_up = catch_up
        self._changed = threading.Condition()
        self._is_woken = self._is_closed = False
        self._is_working = True
        self._thread = threading.Thread(target=self._work, args=(delay,), name="eojev-workbench", daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return self._is_woken or self._is_working

    def wake(self) -> None:
        with self._changed:
            self._is_woken = True
            self._changed.notify_all()

    def wait(self) -> None:
        """Until it has caught up. Raises if it could not."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or not self.is_busy)
            self._stop_if_closed()
            if self.problem:
                raise DecisionError(self.problem)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join()

    def _stop_if_closed(self) -> None:
        if self._is_closed:
            raise DecisionError("the workbench was closed")

    def _work(self, delay: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_woken or self._is_closed, delay)
            self._is_woken = True
        while True:
            with self._changed:
                self._is_working = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_woken or self._is_closed)
                if self._is_closed:
                    return
                self._is_woken, self._is_working = False, True
            self.problem = self._try_to_catch_up()

    def _try_to_catch_up(self) -> str | None:
        try:
            with giving_way_to(self._stop_if_closed):
                self._catch_up()
        except (DecisionError, OSError) as error:
            return str(error)
        except Exception as error:  # The thread must live on, or the page would wait for ever.
            log.exception("The workbench met a fault. Your labels are safe.")
            return f"a fault in eojev: {error!r}"
        return None
