"""`eojev adapt`, saving at every step and killed in its third."""

import os
import signal

from eojev.cli import main
from eojev.training import loop
from eojev.training.trainer import Trainer

loop.SECONDS_BETWEEN_SAVES = 0
take_step = Trainer.step
Trainer.step = lambda self, step, examples: (
    os.kill(os.getpid(), signal.SIGKILL) if step == 2 else take_step(self, step, examples)
)
main()
