"""An update of `--recipe fast` in plain PyTorch, as one would tune it: fast.py TRIAL_JSON.

Prints the line "timing" when the timed updates start, and then one line of JSON.
"""
import json
import math
import resource
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

trial = json.loads(sys.argv[1])
encoder, device = trial["encoder"], torch.device(trial["device"])
rows, samples, frames = trial["rows"], trial["samples"], trial["frames"]
on_card, half = device.type == "cuda", {"bf16": torch.bfloat16, "fp16": torch.float16}.get(trial["precision"])
torch.manual_seed(0)
torch.set_num_threads(trial["threads"])
torch.backends.cudnn.benchmark = True

HOP, WINDOW, BANDS = 320, 400, 80
WARP, MIX_PROB, LEARNING_RATE, WEIGHT_DECAY, CLIP_NORM, MOMENTUM = 0.25, 0.5, 2e-3, 0.01, 10, 0.95
LOSS_SCALE = 1024 if half == torch.float16 else 1


def mel_matrices():
    """As src/engine/filterbank.ts: [400, 2 · bins] and [bins, bands]. The compiler has no code for an FFT."""
    bins = torch.arange(WINDOW // 2 + 1, dtype=torch.float64)
    angles = 2 * math.pi / WINDOW * torch.outer(torch.arange(WINDOW), bins)
    transform = torch.hann_window(WINDOW)[:, None] * torch.cat([angles.cos(), angles.sin()], 1)
    edges = 700 * ((1 + 8000 / 700) ** (torch.arange(BANDS + 2, dtype=torch.float64) / (BANDS + 1)) - 1)
    hz, low, peak, high = bins[:, None] * 16_000 / WINDOW, edges[:-2], edges[1:-1], edges[2:]
    filters = torch.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clamp_min(0)
    return transform.float().to(device), filters.float().to(device)


TRANSFORM, FILTERS = mel_matrices()
ANGLES = math.pi * (torch.arange(4)[:, None] - 1 - torch.arange(256) / 256)
LANCZOS = (torch.sinc(ANGLES / math.pi) * torch.sinc(ANGLES / (2 * math.pi))).to(device)  # [taps, phases]


def log_mel(audio):
    """[B, N] → [B, T, 160], in float32."""
    windows = F.pad(audio, (HOP // 4, HOP // 4)).unfold(1, WINDOW, HOP // 2)[:, : 2 * frames]
    real, imaginary = (windows @ TRANSFORM).chunk(2, -1)
    stacked = (((real.square() + imaginary.square()) @ FILTERS + 1e-6).log() / 4).reshape(rows, frames, 2 * BANDS)
    return stacked - stacked.mean(1, keepdim=True)


def augment(clean, labels):
    """Plays each row at its own speed, with its labels, and mixes another row into some."""
    speed, mixes, decibels, partner = torch.rand(4, rows, 1, device=device)
    speed = 1 + WARP * (2 * speed - 1)
    position = speed * torch.arange(samples, device=device)
    before, phase = position.long(), (position.frac() * 256).long()
    audio = sum(LANCZOS[tap][phase] * clean.gather(1, (before + tap - 1) % (HOP * frames)) for tap in range(4))
    heard = (speed * (HOP * torch.arange(frames, device=device) + WINDOW / 2) - WINDOW / 2) / HOP

    other = clean[(torch.arange(rows, device=device) + 1 + (partner[:, 0] * (rows - 1)).long()) % rows]
    ratio = audio.square().mean(1, keepdim=True) / other.square().mean(1, keepdim=True).clamp_min(1e-12)
    gain = (mixes < MIX_PROB) * ratio.sqrt() * 10 ** (-(5 + 15 * decibels) / 20)
    return audio + gain * other, labels.gather(1, heard.round().long() % frames)


def draw_mask():
    """[B, T]: each frame starts a span by chance."""
    length = trial["maskLength"]
    starts = torch.rand(rows, frames + length - 1, device=device) < trial["maskProb"] / length
    return starts.unfold(1, length, 1).any(-1)


def rotation(pairs):
    angles = torch.outer(torch.arange(frames), encoder["positions"]["base"] ** (-torch.arange(pairs) / pairs))
    return angles.cos().to(device), angles.sin().to(device)


COS, SIN = rotation(encoder["width"] // encoder["heads"] // 2)


def rotate(x):
    a, b = x.chunk(2, -1)
    return torch.cat([a * COS - b * SIN, b * COS + a * SIN], -1).to(x.dtype)


class Layer(nn.Module):
    """As src/model/blocks/lean-conformer.ts."""

    def __init__(self, width, inner, kernel):
        super().__init__()
        self.qkv, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gates, self.mix = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, width, bias=False)
        self.depthwise = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=width, bias=False)
        self.expand, self.contract = nn.Linear(width, inner), nn.Linear(inner, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4))
        for linear in [self.qkv, self.output, self.gates, self.mix, self.expand, self.contract]:
            nn.init.normal_(linear.weight, std=0.02)

    def attend(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, encoder["heads"], -1)).permute(2, 0, 3, 1, 4)  # [B, heads, T, d]
        return self.output(F.scaled_dot_product_attention(rotate(q), rotate(k), v).transpose(1, 2).flatten(2))

    def convolve(self, x):
        return self.mix(F.gelu(self.norms[3](self.depthwise(F.glu(self.gates(x)).mT).mT)))

    def forward(self, x):
        x = x + self.attend(self.norms[0](x))
        x = x + self.convolve(self.norms[1](x))
        return x + self.contract(F.gelu(self.expand(self.norms[2](x))))


class Model(nn.Module):
    def __init__(self, width, kernel):
        super().__init__()
        self.projection, self.mask_embedding = nn.Linear(2 * BANDS, width), nn.Parameter(torch.rand(width))
        self.layers = nn.Sequential(*(Layer(width, encoder["feedForward"], kernel) for _ in range(encoder["layers"])))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, trial["classes"])

    def forward(self, spectra, mask):
        x = torch.where(mask[..., None], self.mask_embedding, self.projection(spectra))
        return self.head(self.norm(self.layers(x)))


model = Model(encoder["width"], encoder["block"]["kernel"]).to(device)
matrices = [weight for weight in model.layers.parameters() if weight.ndim == 2]
rest = [weight for weight in model.parameters() if not any(weight is matrix for matrix in matrices)]
adamw = torch.optim.AdamW(rest, LEARNING_RATE, (0.9, 0.98), 1e-6, WEIGHT_DECAY, fused=True)
means = [torch.zeros_like(matrix) for matrix in matrices]
# A CUDA graph may change in place only the tensors whose addresses last.
for tensor in matrices + means:
    torch._dynamo.mark_static_address(tensor)


def loss_of(pcm, labels):
    audio, labels = augment(pcm.float() / 32768, labels.long())
    spectra, mask = log_mel(audio), draw_mask()
    with torch.autocast(device.type, half, enabled=half is not None):
        logits = model(spectra, mask)
    losses = F.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none")
    weighted = losses * torch.where(mask, 1.0, float(trial["unmaskedWeight"])).flatten()
    return LOSS_SCALE * weighted.sum() / mask.sum().clamp_min(1)


def orthogonalize(stacked):
    """Newton-Schulz, for [n, rows, columns]. The products are of the shorter side."""
    is_tall = stacked.shape[1] > stacked.shape[2]
    x = (stacked / stacked.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)).to(half or torch.float32)
    x = x.mT if is_tall else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x


def clip_and_muon(matrix_gradients, other_gradients):
    """Steps the matrices, and gives what the other gradients are to be divided by."""
    norm = torch.stack(torch._foreach_norm(matrix_gradients + other_gradients)).norm() / LOSS_SCALE
    divisor = LOSS_SCALE * (norm / CLIP_NORM).clamp_min(1)
    by_shape = {}
    for weight, mean, gradient in zip(matrices, means, matrix_gradients):
        gradient = gradient / divisor
        # Q, K and V are one product, and three matrices to Muon.
        parts = 3 if weight.shape[0] == 3 * encoder["width"] else 1
        ahead = gradient.lerp(mean.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).unflatten(0, (parts, -1))
        by_shape.setdefault(tuple(ahead.shape[1:]), []).append((weight, ahead))
    for shape, alike in by_shape.items():
        steps = orthogonalize(torch.cat([ahead for _, ahead in alike])).split([len(ahead) for _, ahead in alike])
        rate = LEARNING_RATE * 0.2 * math.sqrt(max(shape))
        for (weight, _), step in zip(alike, steps):
            weight.mul_(1 - LEARNING_RATE * WEIGHT_DECAY).sub_(step.flatten(0, 1), alpha=rate)
    return divisor


if trial["compiled"]:
    options = dict(mode="reduce-overhead" if on_card else None, fullgraph=True, dynamic=False)
    loss_of, clip_and_muon = torch.compile(loss_of, **options), torch.compile(clip_and_muon, **options)

batch = [(3000 * torch.randn(rows, samples)).short(), torch.randint(trial["classes"], (rows, frames)).int()]
batch = [part.pin_memory() if on_card else part for part in batch]
uploads = torch.cuda.Stream(device) if on_card else None


def upload():
    """On a stream of its own, so that a batch goes up while the update before it computes."""
    if not on_card:
        return batch
    with torch.cuda.stream(uploads):
        parts = [part.to(device, non_blocking=True) for part in batch]
    computing = torch.cuda.current_stream(device)
    computing.wait_stream(uploads)
    for part in parts:
        part.record_stream(computing)
    return parts


def update():
    torch.compiler.cudagraph_mark_step_begin()
    loss = loss_of(*upload())
    loss.backward()
    with torch.no_grad():
        # Fused AdamW divides the gradients by this itself.
        adamw.grad_scale = clip_and_muon([weight.grad for weight in matrices], [weight.grad for weight in rest])
    adamw.step()
    model.zero_grad()
    return loss.detach()


def now():
    if on_card:
        torch.cuda.synchronize(device)
    return time.perf_counter()


# On a card the first update compiles, the second records the graphs, and the third is the first to replay them.
for _ in range(max(trial["warmup"], 3 if trial["compiled"] else 0)):
    update()
now()
print("timing", flush=True)
seconds = []
# A card is not waited for between updates, so each is given the mean of them all.
for count in [trial["updates"]] if on_card else [1] * trial["updates"]:
    start = now()
    for _ in range(count):
        loss = update()
    seconds += [(now() - start) / count] * count

resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
# The pool of a CUDA graph does not count as allocated once it is recorded, but the peak has seen it.
peak = torch.cuda.max_memory_allocated(device) if on_card else resident
about = f"torch {torch.__version__}{', compiled' if trial['compiled'] else ''}"
print(json.dumps(dict(seconds=seconds, peakBytes=peak, loss=loss.item() / LOSS_SCALE, about=about)))
