"""minimal_hubert's side of bench/step.ts, as its own loop makes an update: minimal.py TRIAL_JSON. Prints one line of JSON."""
import importlib.metadata
import json
import sys

import torch
from minimal_hubert import HuBERTPretrain

from timing import report

trial = json.loads(sys.argv[1])
device, rows, frames = trial["device"], trial["rows"], trial["frames"]
half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(trial["precision"])
torch.manual_seed(0)
torch.set_num_threads(trial["threads"])

model = HuBERTPretrain(trial["classes"], size=trial["model"]).to(device).train()
model.encoder.layer_drop = 0
model.compile(dynamic=True)
optimizer = torch.optim.AdamW(model.parameters(), 1e-5, (0.9, 0.98), 1e-6, 0.01, fused=True)
scaler = torch.amp.GradScaler(device, init_scale=trial["lossScale"], enabled=half == torch.float16)
waveforms = 0.1 * torch.randn(rows, trial["samples"])
labels = torch.randint(trial["classes"], (rows, frames))
# Its loader draws the masks. The recipe's cover about this share of the frames.
mask = torch.rand(rows, frames) < 0.55


def update():
    with torch.autocast(device, half, enabled=half is not None):
        losses, _ = model(waveforms.to(device), labels.to(device), mask=mask.to(device), attention_mask=None)
    loss = losses.mean()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss.item()


report(trial, update, f"torch {torch.__version__}, minimal_hubert {importlib.metadata.version('minimal_hubert')}")
