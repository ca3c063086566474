"""What the reference libraries make of fine-tuned models: reference.py JOBS_JSON. Prints a line of JSON."""
import json
import sys
from pathlib import Path

import torch  # before the others, whose C++ library may be older than the one it needs
import jiwer
import soundfile
import transformers
from safetensors.torch import load_file, save_file


def transcribe(model, files, references):
    pipeline = transformers.pipeline("automatic-speech-recognition", model=model, device="cpu")
    texts = [" ".join(pipeline(soundfile.read(file, dtype="float32")[0])["text"].split()) for file in files]
    return {"texts": texts, "wer": jiwer.wer(references, texts), "cer": jiwer.cer(references, texts)}


def gradients(model, folder, targets):
    """Each utterance goes alone, since transformers' group norm would count padding."""
    model = transformers.HubertForCTC.from_pretrained(model, ctc_loss_reduction="sum").eval()
    waveforms = load_file(Path(folder) / "waveforms.safetensors")
    loss = sum(model(waveforms[str(b)][None], labels=torch.tensor([ids])).loss for b, ids in enumerate(targets))
    loss.backward()
    stored = lambda name: name.replace("parametrizations.weight.original0", "weight_g").replace("parametrizations.weight.original1", "weight_v")
    found = {stored(name): weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
    save_file(found, Path(folder) / "found.safetensors")
    return {"loss": loss.item()}


tasks = {"transcribe": transcribe, "gradients": gradients}
print(json.dumps([tasks[job.pop("task")](**job) for job in json.loads(sys.argv[1])]))
