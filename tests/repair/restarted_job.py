"""For torchrun: rank 1 is killed in step 3. Each rank leaves its digest and first step."""

import json
import os
import sys
from pathlib import Path

import stepwatch.torch
from guarded_job import Job, Strike

folder = Path(sys.argv[1])
stepwatch.torch.init_process_group("gloo")
is_first = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
job = Job([Strike(1, 3, "in backward", "kill")] * is_first, checkpoint_dir=folder / "checkpoints")
first_step = job.guard.next_step
job.guard.run(job.train_step, job.steps)
reasons = [one.reason for one in job.guard.recoveries]
(folder / f"{job.rank}.json").write_text(json.dumps([job.digest(), first_step, reasons]))
