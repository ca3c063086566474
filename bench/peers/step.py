"""torchaudio's side of bench/step.ts: step.py TRIAL_JSON [compiled]. Prints one line of JSON."""
import json
import sys

import torch
import torch.nn.functional as F
import torchaudio
from torchaudio.models.wav2vec2 import components

from timing import report

trial, compiled = json.loads(sys.argv[1]), "compiled" in sys.argv[2:]
size, device = trial["size"], trial["device"]
encoder, rates = size["encoder"], size["regularization"]
half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(trial["precision"])
torch.manual_seed(0)
torch.set_num_threads(trial["threads"])

model = torchaudio.models.hubert_pretrain_model(
    extractor_mode=encoder["convNorm"] + "_norm",
    extractor_conv_layer_config=[(encoder["convChannels"], c["kernel"], c["stride"]) for c in trial["convolutions"]],
    extractor_conv_bias=encoder["convBias"],
    encoder_embed_dim=encoder["width"],
    encoder_projection_dropout=rates["projectionDropout"],
    encoder_pos_conv_kernel=encoder["positionKernel"],
    encoder_pos_conv_groups=encoder["positionGroups"],
    encoder_num_layers=encoder["layers"],
    encoder_num_heads=encoder["heads"],
    encoder_attention_dropout=rates["attentionDropout"],
    encoder_ff_interm_features=encoder["feedForward"],
    encoder_ff_interm_dropout=rates["innerDropout"],
    encoder_dropout=rates["hiddenDropout"],
    encoder_layer_norm_first=encoder["normFirst"],
    encoder_layer_drop=0,
    mask_prob=0.8,
    mask_selection="static",
    mask_other=0,
    mask_length=10,
    no_mask_overlap=False,
    mask_min_space=1,
    mask_channel_prob=0,
    mask_channel_selection="static",
    mask_channel_other=0,
    mask_channel_length=10,
    no_mask_channel_overlap=False,
    mask_channel_min_space=1,
    skip_masked=False,
    skip_nomask=False,
    num_classes=trial["classes"],
    final_dim=size["finalDim"],
    feature_grad_mult=rates["featureGradMult"] if rates["featureGradMult"] < 1 else None,
)


class LogMel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.spectra = torchaudio.transforms.MelSpectrogram(n_fft=400, hop_length=160, n_mels=80, center=False, pad=80)

    def forward(self, waveforms, lengths):
        logs = (self.spectra(waveforms) + 1e-6).log().mT / 4
        stacked = logs[:, : 2 * trial["frames"]].reshape(len(waveforms), -1, 160)
        return stacked - stacked.mean(1, keepdim=True), lengths


is_mel = encoder["frontEnd"] == "mel"
if is_mel:
    model.wav2vec2.feature_extractor, model.feature_grad_mult = LogMel(), None
    projection = model.wav2vec2.encoder.feature_projection
    projection.layer_norm, projection.projection = torch.nn.Identity(), torch.nn.Linear(160, encoder["width"])
model.to(device).train()

if compiled:
    # Masking and layer drop read random numbers on the host, which would break one whole graph into fragments.
    # Everything between them is compiled, for this one batch shape: only the number of masked frames varies.
    body = model.wav2vec2.encoder
    # The compiler has no code for the complex numbers of a spectrum.
    parts = [*([] if is_mel else [model.wav2vec2.feature_extractor]), body.feature_projection, body.transformer.pos_conv_embed]
    for part in [*parts, *body.transformer.layers]:
        part.compile(dynamic=False)
    components._compute_logits = torch.compile(components._compute_logits, dynamic=True)

optimizer = torch.optim.AdamW(model.parameters(), 1e-5, (0.9, 0.98), 1e-6, 0.01, fused=compiled or None)
scaler = torch.amp.GradScaler(device, init_scale=trial["lossScale"], enabled=half == torch.float16)
waveforms = 0.1 * torch.randn(trial["rows"], trial["samples"])
labels = torch.randint(trial["classes"], (trial["rows"], trial["frames"]))


def update():
    optimizer.zero_grad()
    with torch.autocast(device, half, enabled=half is not None):
        # No lengths are given: nothing is padded, and an attention mask would only slow it down.
        logits, _, penalty = model(waveforms.to(device), labels.to(device))
        loss = F.cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.long)) + 10 * penalty
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 10, foreach=compiled or None)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


report(trial, update, f"torch {torch.__version__}, torchaudio {torchaudio.__version__}")
