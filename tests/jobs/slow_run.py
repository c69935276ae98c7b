"""A run that is slow enough to kill: slow_run.py SCENE FOLDER [SCHEDULER]"""

import signal
import sys

import eojev
from eojev.jobs import saving
from tests.support.models import TASK, ChannelModel


def load():
    print("started", flush=True)
    return ChannelModel(delay=0.003)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    saving.SECONDS_PER_PART = 0.03
    eojev.run(sys.argv[1], TASK, model=load, out=sys.argv[2], tile=8, scheduler=next(iter(sys.argv[3:]), None))
