"""PyTorch's side of bench/onnx.ts: export_onnx.py JOB_JSON. Writes the model with each of its two exporters."""
import json
import sys
from pathlib import Path

import torch
import torchaudio

job = json.loads(sys.argv[1])
folder = Path(job["folder"])


class Features(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = eval(job["builder"], vars(torchaudio.models))
        self.model.load_state_dict(torch.load(folder / "model.pt", weights_only=True))
        # So that neither file computes the weight norm on each run.
        positions = self.model.encoder.transformer.pos_conv_embed.conv
        torch.nn.utils.parametrize.remove_parametrizations(positions, "weight")

    def forward(self, input_values):
        if job["normalize"]:
            centred = input_values - input_values.mean(1, keepdim=True)
            input_values = centred / (centred.square().mean(1, keepdim=True) + 1e-7).sqrt()
        return self.model(input_values)[0]


model, example = Features().eval(), (torch.randn(2, 16000),)
names = dict(input_names=["input_values"], output_names=["last_hidden_state"])
axes = {0: "batch", 1: "samples"}
with torch.no_grad():
    torch.onnx.export(model, example, folder / "dynamo.onnx", **names, dynamic_shapes=(axes,), verbose=False)
    dynamic = {"input_values": axes, "last_hidden_state": {0: "batch", 1: "frames"}}
    torch.onnx.export(model, example, folder / "script.onnx", **names, dynamic_axes=dynamic, dynamo=False)
print(json.dumps({"torch": torch.__version__}))
