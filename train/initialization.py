"""The model that a run starts from: new, fine-tuned from `init`, or restored from a checkpoint."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from layoutdiff.checkpoints import read_model
from layoutdiff.checkpoints.weights import DECODER, GUIDE, NETWORK, add_prefix, select_tensors
from layoutdiff.config import MAX_OBJECTS, SAMPLERS, SD_VAE, ModelConfig, Sampling
from layoutdiff.errors import InputError, make_unknown_name_error
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.model import LayoutDiffusionUNet
from layoutdiff.runtime.construction import check_shapes, get_shapes
from train.config import TrainConfig
from train.config.presets import NETWORKS

CLASS_EMBEDDING, COLOR_EMBEDDING = "embedding.classes.weight", "embedding.colors.weight"
GUIDANCE_EMBEDDING = "guidance"
STEM_INPUTS = ("box_map.", "inpaint_stem.")
DEFAULT_AUTOGUIDANCE = 0.5  # with a guide, which a weight of 0 would leave unused


class Model(NamedTuple):
    config: ModelConfig
    network: LayoutDiffusionUNet
    frozen_tensors: dict[str, Tensor]  # the guide's and the decoder's: saved with the model, never trained


class BaseModel(NamedTuple):
    config: ModelConfig
    tensors: Mapping[str, Tensor]  # empty for training from scratch


def load_base_model(config: TrainConfig) -> BaseModel:
    if config.network not in NETWORKS:
        raise make_unknown_name_error("network", config.network, NETWORKS)
    return BaseModel(*read_model(config.init)) if config.init else BaseModel(NETWORKS[config.network], {})


def create_model(
    config: TrainConfig, base_model: BaseModel, vocabulary: Vocabulary, object_count: int = 0
) -> Model:
    """For a new run, on data with these classes and up to `object_count` objects per image."""
    base, tensors = base_model
    max_objects = max(base.architecture.max_objects, min(object_count, MAX_OBJECTS))
    # Other data would invalidate what the init model's guidance input has learned.
    architecture = replace(
        base.architecture, max_objects=max_objects, guidance_input=bool(config.distillation_steps)
    )
    model_config = replace(
        base,
        vocabulary=vocabulary,
        architecture=replace(architecture, **config.architecture),
        sampling=_choose_sampling(base.sampling, config),
        guide=None,  # the init model's guide was trained on other data
        offered=(),
    )
    _validate_options(config, model_config)
    network = _create_network(config, model_config)
    if tensors:
        # An input that the init model does not have starts at zero, so it changes no output yet.
        added = {n: 0 * t for n, t in network.state_dict().items() if n.startswith(STEM_INPUTS)}
        _load_pretrained_weights(network, vocabulary, added | dict(tensors), base.vocabulary)
    decoder_tensors = add_prefix(DECODER, dict(select_tensors(tensors, DECODER)))
    return _apply_export_settings(Model(model_config, network, decoder_tensors), config, keep_guide=False)


def restore_model(config: TrainConfig, state: Mapping[str, Any], stored_guide: str) -> Model:
    """For a resumed run, which needs neither `init` nor `guide` to exist. The trainer loads the weights."""
    model_config = ModelConfig.from_dict(state["model"])
    _validate_options(config, model_config)
    model = Model(model_config, _create_network(config, model_config), state["frozen"])
    is_reloaded = "guide" in config.explicit_keys and Path(config.guide).expanduser().exists()
    return _apply_export_settings(model, config, keep_guide=config.guide == stored_guide and not is_reloaded)


def _validate_options(config: TrainConfig, model_config: ModelConfig) -> None:
    if config.perceptual and (model_config.prediction, model_config.autoencoder) != ("velocity", SD_VAE):
        raise InputError(
            "perceptual needs a network that, like the starter, predicts the velocity of latents"
        )
    if config.critic and not config.perceptual:
        raise InputError("critic must be false if perceptual is 0, since it extends that loss")
    for key in ("distillation_steps", "uniform_times"):
        if getattr(config, key) and model_config.prediction != "velocity":
            raise InputError(f"{key} must be 0 for a network that predicts {model_config.prediction}")
    for key, value in [("sample_posterior", "false"), ("decoder_steps", "0")]:
        if getattr(config, key) and not model_config.autoencoder:
            raise InputError(f"{key} must be {value} for a network without an autoencoder")
    if model_config.architecture.guidance_input != bool(config.distillation_steps):
        raise InputError("architecture.guidance_input is set by distillation_steps, which trains that input")


def _create_network(config: TrainConfig, model_config: ModelConfig) -> LayoutDiffusionUNet:
    torch.manual_seed(config.seed)
    network = LayoutDiffusionUNet(model_config, config.dropout)
    network.checkpointing = config.checkpointing
    return network.to(memory_format=torch.channels_last)


def _choose_sampling(base: Sampling, config: TrainConfig) -> Sampling:
    """The perceptual loss helps only with the renoise samplers, and they only with that loss."""
    if bool(config.perceptual) == SAMPLERS[base.sampler].needs_perceptual_loss:
        return base
    return base.override("renoise" if config.perceptual else "dpm-solver++")


def _apply_export_settings(model: Model, config: TrainConfig, keep_guide: bool) -> Model:
    """`guide`, `sampling` and `offer`, which change the saved model but not its training."""
    model = model if keep_guide else _replace_guide(model, config.guide)
    sampling = replace(model.config.sampling.override(config.sampling.get("sampler")), **config.sampling)
    if not model.config.guide:
        sampling = replace(sampling, autoguidance=0.0)
    elif not sampling.autoguidance and "autoguidance" not in config.sampling:
        sampling = replace(sampling, autoguidance=DEFAULT_AUTOGUIDANCE)
    offered = tuple(filter(model.config.vocabulary.find_id, config.offer))
    return model._replace(config=replace(model.config, sampling=sampling, offered=offered))


def _replace_guide(model: Model, guide_name: str) -> Model:
    frozen_tensors = {name: t for name, t in model.frozen_tensors.items() if not name.startswith(GUIDE)}
    if not guide_name:
        return Model(replace(model.config, guide=None), model.network, frozen_tensors)
    guide, tensors = read_model(guide_name)
    actual, expected = ((m.vocabulary.names, m.prediction, m.autoencoder) for m in (guide, model.config))
    if actual != expected or guide.colors not in ((), model.config.colors):
        raise InputError(
            f"the guide {guide_name} must have this model's classes, prediction and autoencoder, "
            "and no other colors"
        )
    guide_tensors = dict(select_tensors(tensors, NETWORK))
    if model.config.colors and not guide.colors:  # with zero embeddings it ignores them
        guide_tensors[COLOR_EMBEDDING] = torch.zeros(
            len(model.config.colors) + 1, guide.architecture.layout_width
        )
    frozen_tensors |= add_prefix(GUIDE, guide_tensors)
    return Model(replace(model.config, guide=guide.architecture), model.network, frozen_tensors)


def _load_pretrained_weights(
    network: LayoutDiffusionUNet,
    vocabulary: Vocabulary,
    tensors: Mapping[str, Tensor],
    pretrained_vocabulary: Vocabulary,
) -> None:
    """Shared classes keep their embeddings, and new classes get random ones of the same scale."""
    pretrained = tensors[CLASS_EMBEDDING].float()
    embedding = torch.randn(len(vocabulary), pretrained.shape[1]) * pretrained.std()
    embedding[0], embedding[vocabulary.padding] = pretrained[0], pretrained[pretrained_vocabulary.padding]
    for class_id, name in enumerate(vocabulary.names, start=1):
        if name and (pretrained_id := pretrained_vocabulary.find_id(name)):
            embedding[class_id] = pretrained[pretrained_id]

    state = dict(select_tensors(tensors, NETWORK)) | {CLASS_EMBEDDING: embedding}
    state.pop(GUIDANCE_EMBEDDING, None)
    state |= {name: t for name, t in network.state_dict().items() if name == GUIDANCE_EMBEDDING}
    try:
        check_shapes(get_shapes(state), get_shapes(network.state_dict()))
    except InputError as error:
        raise InputError(f"the init model does not fit the changed architecture: {error}") from None
    network.load_state_dict(state)
