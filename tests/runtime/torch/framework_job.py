"""One small model under each training framework. A block's `mlp` is slow on rank 1."""

import os
import sys
import time

import torch
from torch import nn

STEPS = 24


class Mlp(nn.Linear):
    def forward(self, x):
        time.sleep(0.08 * (self.is_slow and os.environ["RANK"] == "1"))
        return super().forward(x)


class Block(nn.Module):
    def __init__(self, is_slow):
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(32), Mlp(32, 32)
        self.mlp.is_slow = is_slow

    def forward(self, x):
        return x + self.mlp(self.norm(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Block(number == 1) for number in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return {"loss": x.square().mean()}


DATA = [{"x": torch.rand(32)} for _ in range(STEPS * 8)]


def with_lightning(folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(**batch)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, default_root_dir=folder
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(DATA, 4))


def with_transformers(folder):
    import transformers

    settings = transformers.TrainingArguments(
        folder, use_cpu=True, ddp_backend="gloo", per_device_train_batch_size=4, max_steps=STEPS
    )
    transformers.Trainer(Model(), settings, train_dataset=DATA).train()


def with_deepspeed(stage):
    import deepspeed

    deepspeed.init_distributed("gloo")
    model = Model()
    zero = {"stage": stage, "stage3_param_persistence_threshold": 0}
    zero |= dict.fromkeys(["reduce_bucket_size", "allgather_bucket_size"], 10_000)
    settings = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": zero}
    engine, _, loader, _ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        training_data=DATA,
        config=settings,
    )
    for batch in loader:
        engine.backward(engine(**batch)["loss"])
        engine.step()


name, folder = sys.argv[1:]
if name.startswith("zero"):
    with_deepspeed(int(name[-1]))
else:
    {"lightning": with_lightning, "transformers": with_transformers}[name](folder)
# PyTorch aborts if a thread of gloo's frees its last tensor while Python is exiting.
time.sleep(0.5)
