"""Takes one training step under torch.compile: python -m benchmarks.scripts.first_step JOB.pickle"""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.contenders import pytorch

if __name__ == "__main__":
    job = replace(pickle.loads(Path(sys.argv[1]).read_bytes()), steps=1)
    pytorch.training(job, channels_last=True, compiled=True)()
