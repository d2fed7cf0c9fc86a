"""The models that the app offers. A client chooses among their names, and can load nothing else."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any
from weakref import WeakSet

import torch

from demo.jobs.background import LoadingTask
from demo.jobs.cancellation import add_cancellation_points
from demo.jobs.messages import ViewerUpdate
from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.autoencoder import PixelAutoencoder
from layoutdiff.autoencoder.latent import AUTOENCODER_FILES
from layoutdiff.checkpoints.releases import RELEASES, is_cached
from layoutdiff.errors import make_unknown_name_error
from layoutdiff.io.download import Progress
from layoutdiff.io.hub import fetch_hub_model

BUILT_IN_MODELS = ("starter", *RELEASES)


class ModelRegistry:
    """The models named at start-up stay loaded. Of the other built-in models, only the last one used does."""

    def __init__(self, sources: list[str], device: str | None = None, dtype: str | None = None) -> None:
        self._load_pipeline = partial(LayoutDiffusionPipeline.from_pretrained, device=device, dtype=dtype)
        self._offers_built_in_models: Callable[[], bool] = lambda: False
        self._lock = threading.Lock()
        self._pipeline_tasks: dict[str, LoadingTask] = {}
        self._autoencoder_tasks: dict[Callable[[Progress], Any], LoadingTask] = {}
        self._loaded_autoencoders: WeakSet[PixelAutoencoder] = WeakSet()
        self.startup_pipelines: dict[str, LayoutDiffusionPipeline] = {}
        for source in dict.fromkeys(map(str.strip, sources)):
            pipeline = self._load_pipeline(source)
            name = pipeline.name
            while name in self.startup_pipelines or (name in BUILT_IN_MODELS and name != source):
                name += " (local)"
            pipeline.name, self.startup_pipelines[name] = name, pipeline
        self.default_name = next(iter(self.startup_pipelines))

    def offer_built_in_models(self, when: Callable[[], bool]) -> None:
        """Also offer the starter and the releases, during each request for which `when()` is true."""
        self._offers_built_in_models = when

    def get_names(self) -> list[str]:
        built_in_names = BUILT_IN_MODELS if self._offers_built_in_models() else ()
        return list(dict.fromkeys([*self.startup_pipelines, *built_in_names]))

    def needs_download(self, name: str) -> bool:
        return name in RELEASES and name not in self.startup_pipelines and not is_cached(name)

    def load_model(self, name: str) -> Iterator[ViewerUpdate]:
        """Download and load a model if necessary, yielding the progress."""
        self._validate_name(name)
        if name not in self.startup_pipelines:
            try:
                yield from self._start_pipeline_task(name).stream_progress()
            except (
                CancelledError
            ):  # by the previous client, just before this one joined; the download resumes
                yield from self.load_model(name)

    def get_pipeline(self, name: str) -> LayoutDiffusionPipeline:
        """This may load a model, but never downloads one."""
        self._validate_name(name)
        if self.needs_download(name):
            raise InputError(f"model {name!r} has not been downloaded; choose it in the page's list first")
        return self.startup_pipelines.get(name) or self._start_pipeline_task(name).future.result()

    def is_decoder_loaded(self, pipeline: LayoutDiffusionPipeline) -> bool:
        return not pipeline.needs_autoencoder or pipeline.autoencoder in self._loaded_autoencoders

    def load_decoder(self, pipeline: LayoutDiffusionPipeline) -> LoadingTask:
        """Load the decoder of final images. If the autoencoder is unavailable, a draft replaces its image."""
        if pipeline.needs_autoencoder:
            return self._start_autoencoder_task(pipeline, pipeline.autoencoder.try_load)
        # A model's own decoder is in memory, but its first call transforms the kernels.
        architecture = pipeline.config.architecture
        shape = (1, architecture.channels, architecture.side, architecture.side)
        return LoadingTask(
            "the decoder", lambda _: pipeline.decode(torch.zeros(shape, device=pipeline.device))
        )

    def load_encoder(self, name: str) -> LoadingTask:
        pipeline = self.get_pipeline(name)
        return self._start_autoencoder_task(pipeline, pipeline.autoencoder.load)

    def download_encoder(self, name: str) -> LoadingTask:
        def download(progress: Progress) -> None:
            if autoencoder := config.autoencoder:
                fetch_hub_model(autoencoder, AUTOENCODER_FILES, progress)

        config = self.get_pipeline(name).config
        return LoadingTask("the autoencoder", download)

    def _validate_name(self, name: str) -> None:
        if name not in (names := self.get_names()):
            raise make_unknown_name_error("model", name, names)

    def _start_pipeline_task(self, name: str) -> LoadingTask:
        with self._lock:
            if name not in self._pipeline_tasks or self._pipeline_tasks[name].has_failed:
                _remove_finished_tasks(self._pipeline_tasks)  # which frees their models
                _remove_finished_tasks(self._autoencoder_tasks)
                self._pipeline_tasks[name] = LoadingTask(
                    name, lambda progress: self._load_pipeline(name, progress=progress), is_cancellable=True
                )
            return self._pipeline_tasks[name]

    def _start_autoencoder_task(
        self, pipeline: LayoutDiffusionPipeline, load: Callable[[Progress], Any]
    ) -> LoadingTask:
        """No result is cached here: `load` returns at once after a success, and retries after a failure."""

        def load_cancellable(progress: Progress) -> None:
            if load(progress):  # false if there is no network to load, or it is unavailable
                add_cancellation_points(pipeline.autoencoder.load())
                self._loaded_autoencoders.add(pipeline.autoencoder)

        with self._lock:
            _remove_finished_tasks(self._autoencoder_tasks)
            if load not in self._autoencoder_tasks:
                self._autoencoder_tasks[load] = LoadingTask("the autoencoder", load_cancellable)
            return self._autoencoder_tasks[load]


def _remove_finished_tasks(tasks: dict[Any, LoadingTask]) -> None:
    for key in [key for key, task in tasks.items() if task.future.done()]:
        del tasks[key]
