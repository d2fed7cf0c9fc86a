"""The presets, and the networks that they train."""

from dataclasses import replace

from layoutdiff.config import PAPER_ARCHITECTURES, SD_VAE, Architecture, ModelConfig, Sampling
from layoutdiff.layout.vocabulary import Vocabulary
from train.config.schema import TrainConfig

NO_CLASSES = Vocabulary([])  # each run substitutes its data's classes
COLORS = ("black", "gray", "white", "red", "orange", "brown", "yellow", "green", "blue", "purple", "pink")
# Release 0.1.0 trained a smaller starter in stages. Those runs still resume.
V1_STARTER_NETWORK = "starter-v1"
V1_STARTER_PRESETS = [f"starter{stage}" for stage in ("", "-zoom", "-all", "-polish", "-short", "-guide")]

_small = Architecture(
    side=32,
    width=64,
    multipliers=(1, 2, 3),
    blocks=1,
    attention_sides=(16, 8),
    head_width=32,
    layout_width=128,
    fusion_layers=2,
)
_small_latent = ModelConfig(
    replace(_small, channels=4, learned_variance=False),
    NO_CLASSES,
    "velocity",
    SD_VAE,
    Sampling(steps=16, guidance_scale=4.0, guidance_interval=(0.6, 100.0)),
)
_starter = replace(
    _small_latent.architecture,
    width=128,
    head_width=64,
    layout_width=256,
    fusion_layers=3,
    max_objects=20,
    inpainting=True,
    box_map=True,
    aspect_ratio=True,
)
NETWORKS = {
    name: ModelConfig(a, NO_CLASSES, autoencoder=SD_VAE if a.channels == 4 else None)
    for name, a in PAPER_ARCHITECTURES.items()
} | {
    "starter": replace(_small_latent, architecture=_starter, colors=COLORS),
    "small": _small_latent,
    "tiny": ModelConfig(
        replace(
            _small,
            width=32,
            multipliers=(1, 1, 2),
            attention_sides=(8,),
            layout_width=64,
            learned_variance=False,
        ),
        NO_CLASSES,
        "velocity",
        sampling=Sampling(steps=8),
    ),
    V1_STARTER_NETWORK: _small_latent,
    "tiny-pixels": ModelConfig(
        replace(_small, side=64, width=32, multipliers=(1, 2, 3, 3), layout_width=64, noise_skip=True),
        NO_CLASSES,
    ),
    "debug": ModelConfig(
        replace(_small, side=16, width=32, multipliers=(1, 2), attention_sides=(8,), layout_width=32),
        NO_CLASSES,
    ),
}

_coco_256 = TrainConfig(cuda_graphs=True)
_coco_128 = replace(_coco_256, network="coco-128", learning_rate=2e-5, batch_size=64, dropout=0.1)
_coco_128_small = replace(_coco_128, network="coco-128-small", condition_dropout=0.3)
PAPER_PRESETS = {
    "coco-256": _coco_256,
    "coco-256-small": replace(_coco_256, network="coco-256-small"),
    "coco-256-latent": replace(
        _coco_256,
        network="coco-256-latent",
        learning_rate=1e-4,
        batch_size=256,
        sample_posterior=True,
        cuda_graphs=False,
    ),
    "coco-128": _coco_128,
    "coco-128-small": _coco_128_small,
    "vg-256": replace(_coco_256, network="vg-256", learning_rate=2e-5),
    "vg-128": replace(_coco_128, network="vg-128"),
}

_short_run = TrainConfig(
    optimizer="muon",
    learning_rate=2e-3,
    warmup_steps=50,
    decay_fraction=0.4,
    max_gradient_norm=1.0,
    condition_dropout=0.1,
    ema=0.995,
    workers=0,
    save_every=100,
    sample_every=1000,
)
_small_run = replace(
    _short_run,
    network="small",
    protocol="coco-stuff-holdout",
    views=1,
    steps=4000,
    batch_size=128,
    warmup_steps=100,
    decay_fraction=0.6,
    weight_decay=0.06,
    sampling={"guidance_scale": 2.5},
    cuda_graphs=True,
    workers=4,
    save_every=1000,
    sample_every=5000,
)
_starter_run = replace(
    _small_run,
    network="starter",
    protocol="coco-stuff-all",
    subject_weighting=True,
    augment_layouts=True,
    steps=22_000,
    decoder_steps=6000,
    batch_size=192,
    learning_rate=1.3e-3,
    warmup_steps=200,
    adam_beta2=0.99,
    uniform_times=0.1,
    alignment=0.5,
    projector="conv",
    perceptual=0.5,
    perceptual_fraction=0.55,
    critic=True,
    box_weighting=0.3,
    ema=0.998,
    sampling={"sampler": "late-renoise", "guidance_scale": 3.5, "guidance_interval": (0.0, 3.0)},
    workers=8,
    save_precision="int8",
)

PRESETS = PAPER_PRESETS | {
    "ablation-no-lfm": replace(_coco_128_small, architecture={"fusion_layers": 0}),
    "ablation-no-oaca": replace(_coco_128_small, architecture={"object_aware": False}),
    "ablation-neither": replace(_coco_128_small, architecture={"fusion_layers": 0, "object_aware": False}),
    "starter": _starter_run,
    "small": _small_run,
    "tiny": replace(
        _small_run, network="tiny", steps=1500, batch_size=16, ema=0.99, workers=0, save_every=250
    ),
    "finetune": replace(
        _short_run,
        init="starter",
        architecture={"box_map": True, "inpainting": True},
        steps=600,
        batch_size=16,
        learning_rate=5e-4,
        views=4,
    ),
    "tiny-pixels": replace(_short_run, network="tiny-pixels", steps=1500, batch_size=16),
    "debug": replace(_short_run, network="debug", steps=10, batch_size=4, warmup_steps=2, save_every=5),
}
