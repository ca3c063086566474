"""torchaudio's MFCC and scikit-learn's k-means at the recipe's settings: labelling.py MANIFESTS OUR_CODEBOOK OUTPUT.

Prints JSON. Imports are not timed, and the features stay in memory, where the recipe would write them to disk.
"""
import json
import sys
import time
import warnings
from pathlib import Path

import numpy
import soundfile
import torch
import torchaudio
from safetensors.numpy import load_file
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min

warnings.simplefilter("ignore")
manifests, codebook, output = map(Path, sys.argv[1:])
ours = load_file(codebook)["centroids"]
transform = torchaudio.transforms.MFCC(n_mfcc=13, melkwargs={"n_fft": 400, "hop_length": 160, "center": False})


def features(path):
    cepstra = transform(torch.from_numpy(soundfile.read(path, dtype="float32")[0]))
    deltas = torchaudio.functional.compute_deltas(cepstra)
    return torch.cat([cepstra, deltas, torchaudio.functional.compute_deltas(deltas)]).T.contiguous().numpy()


def read_split(split):
    root, *lines = (manifests / f"{split}.tsv").read_text().splitlines()
    return [features(Path(root) / line.split("\t")[0]) for line in lines]


start, cpu_start = time.perf_counter(), time.process_time()
splits = {split: read_split(split) for split in ("train", "valid")}
frames = numpy.concatenate(splits["train"])
model = MiniBatchKMeans(
    len(ours), n_init=20, batch_size=10000, max_iter=100, tol=0.0, max_no_improvement=100,
    reassignment_ratio=0.0, compute_labels=False, random_state=0,
).fit(frames)
for split, utterances in splits.items():
    lines = (" ".join(map(str, model.predict(utterance).tolist())) + "\n" for utterance in utterances)
    (output / f"{split}.km").write_text("".join(lines))
seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start


def nearest(centroids):
    return pairwise_distances_argmin_min(frames.astype("float64"), centroids.astype("float64"))


our_labels, our_distances = nearest(ours)
written = numpy.array((codebook.parent / "train.km").read_text().split(), dtype=int)
print(json.dumps({
    "seconds": seconds,
    "cpuSeconds": cpu_seconds,
    "distance": numpy.mean(nearest(model.cluster_centers_)[1] ** 2),
    "ourDistance": numpy.mean(our_distances**2),
    "agreement": numpy.mean(written == our_labels),
}))
