"""For torchrun: rank 1 is killed in step 4. Each rank leaves its digest and first step."""

import json
import os
import sys
from pathlib import Path

import stepwatch.torch
from guarded_job import Strike
from sharded_job import train

folder = Path(sys.argv[1])
is_first = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
stepwatch.torch.init_process_group("gloo")
result = train(*[Strike(1, 4, "in backward", "kill")] * is_first, mirror=folder / "memory")
if result.error:
    raise result.error
(folder / f"{os.environ['RANK']}.json").write_text(json.dumps([result.digest, result.first_step]))
