"""For torchrun: rank 1 is killed in step 3. Each rank leaves its digest and first step."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

from guarded_job import Job, Strike

folder = Path(sys.argv[1])
is_first = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
# So that the others would find its old address.
time.sleep(2 if not is_first and os.environ["RANK"] == "1" else 0)
importlib.import_module(sys.argv[2]).init_process_group("gloo")
job = Job([Strike(1, 3, "in backward", "kill")] * is_first, checkpoint_dir=folder / "checkpoints")
first_step = job.guard.next_step
job.guard.run(job.train_step, job.steps)
reasons = [one.reason for one in job.guard.recoveries]
(folder / f"{job.rank}.json").write_text(json.dumps([job.digest(), first_step, reasons]))
