"""A training job that knows nothing of stepwatch. usage: torch_job.py ddp|fsdp|trainer FAULT"""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn

KIND, FAULT = sys.argv[1:3]
IS_ODD_ONE = os.environ["RANK"] == "1"
STEPS, BATCH = 16, 4
DELAY = 0.08


class Rows(torch.utils.data.Dataset):
    fetched = 0

    def __len__(self):
        return STEPS * BATCH * int(os.environ["WORLD_SIZE"])

    def __getitem__(self, index):
        self.fetched += 1
        if FAULT == "data" and IS_ODD_ONE:
            time.sleep(DELAY / BATCH)
        if FAULT == "hang" and IS_ODD_ONE and self.fetched > 5 * BATCH:
            time.sleep(600)
        tokens = torch.full((8,), index % 32)
        return {"input_ids": tokens, "labels": tokens}


def compute(_):
    """Stands for the work of every rank, without competing for a processor."""
    time.sleep(0.05 + (DELAY if FAULT == "backward" and IS_ODD_ONE else 0))


def delay_in_backward(module):
    module.register_forward_hook(lambda *call: call[2].register_hook(compute) and None)


def train_by_hand():
    dist.init_process_group("gloo")
    blocks = [nn.Sequential(nn.Linear(256, 256), nn.ReLU()) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(32, 256), *blocks)
    # Reductions of the later blocks are under way by then.
    delay_in_backward(blocks[1][0])
    if KIND == "ddp":
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.25)
    else:
        mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
        for module in (*blocks, model):
            fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    sampler = torch.utils.data.DistributedSampler(Rows())
    for batch in torch.utils.data.DataLoader(Rows(), BATCH, sampler=sampler):
        optimizer.zero_grad()
        model(batch["input_ids"]).sum().backward()
        optimizer.step()
    dist.destroy_process_group()


def train_with_trainer():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    sizes = {"vocab_size": 32, "n_positions": 8, "n_embd": 16, "n_layer": 2, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    delay_in_backward(model.transformer.h[0].ln_2)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=BATCH // 2,
            gradient_accumulation_steps=2,
            use_cpu=True,
            ddp_backend="gloo",
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        Trainer(model, arguments, train_dataset=Rows()).train()


if KIND == "fsdp":
    from torch.distributed.fsdp import fully_shard
train_with_trainer() if KIND == "trainer" else train_by_hand()
