"""pyctcdecode, KenLM and torchaudio's forced_align on the logits of bench/transcribing.ts."""
import json
import sys
import time

import kenlm
import numpy as np
import torch
from pyctcdecode import build_ctcdecoder
from torchaudio.functional import forced_align

job = json.loads(sys.argv[1])
utterances = json.load(open(job["index"]))["utterances"]
# pyctcdecode wants distinct labels, so the classes that write nothing get private-use characters, removed below.
labels = [label or (chr(0xE000 + i) if i else "") for i, label in enumerate(job["labels"])]
silent = {0xE000 + i: None for i in range(len(labels))}
logits = [np.fromfile(u["logits"], np.float32).reshape(-1, len(labels)) for u in utterances]

decoder = build_ctcdecoder(labels, job["lm"])
start = time.process_time()
texts = [decoder.decode(frames, beam_width=job["beamSize"]).translate(silent) for frames in logits]
seconds = time.process_time() - start

model = kenlm.Model(job["lm"])
scores = [sum(score for score, _, _ in model.full_scores(u["text"])) for u in utterances]
paths = [
    forced_align(torch.from_numpy(frames).log_softmax(-1)[None], torch.tensor([tokens]))[0][0].tolist()
    for frames, tokens in zip(logits, job["tokens"])
]
print(json.dumps({"texts": texts, "seconds": seconds, "scores": scores, "paths": paths}))
