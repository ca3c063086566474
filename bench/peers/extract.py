"""torchaudio's or transformers' side of bench/extract.ts: extract.py JOB_JSON. Prints one line of JSON."""
import json
import sys
import time
from pathlib import Path

import torch
import numpy
import soundfile

job = json.loads(sys.argv[1])
folder, output = Path(job["folder"]), Path(job["output"])
torch.set_num_threads(job["threads"])

if job["library"] == "torchaudio":
    import torchaudio

    model = eval(job["builder"], vars(torchaudio.models)).eval()
    model.load_state_dict(torch.load(folder / "model.pt", weights_only=True))
else:
    import transformers

    model = transformers.HubertModel.from_pretrained(folder / "huggingface").eval()

output.mkdir()
started = time.perf_counter()
with torch.inference_mode():
    for path in job["audio"]:
        waveform = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
        if job["normalize"]:
            waveform = torch.nn.functional.layer_norm(waveform, waveform.shape, eps=1e-7)
        last = output / f"{Path(path).stem}.npy"
        numpy.save(last, model(waveform[None])[0][0].contiguous().numpy())
print(json.dumps({"seconds": time.perf_counter() - started, "last": str(last)}))
