import pytest
import torch
from accelerate import Accelerator
from torch.nn.utils import parameters_to_vector

from layoutdiff.layout.vocabulary import Vocabulary
from tests.train.helpers import TINY, make_config
from train.data.examples import Batch
from train.initialization import create_model, load_base_model
from train.trainer import Trainer


def create_trainer(*overrides, cpu=True):
    config = make_config("d", "o", *TINY, *overrides)
    model = create_model(config, load_base_model(config), Vocabulary(["a", "b"]))
    return Trainer(config, model, Accelerator(cpu=cpu), torch.float32)


def create_batch(seed):
    torch.manual_seed(seed)
    x, noise = torch.randn(2, 4, 3, 8, 8)
    return Batch(x.tanh(), torch.randint(3, (4, 10)), torch.rand(4, 10, 4), torch.rand(4), noise)


def flatten_parameters(network):
    return parameters_to_vector(p.detach().contiguous() for p in network.parameters()).double()


def test_the_saved_weights_are_the_moving_average():
    trainer = create_trainer("ema=0.3")
    expected = flatten_parameters(trainer.network)
    for step, decay in enumerate([2 / 11, 3 / 12, 0.3, 0.3]):  # (1 + n) / (10 + n) until it reaches ema
        trainer.train_step([create_batch(step)])
        expected = decay * expected + (1 - decay) * flatten_parameters(trainer.network)
        torch.testing.assert_close(flatten_parameters(trainer.ema_model), expected, rtol=0, atol=1e-6)
    assert (expected - flatten_parameters(trainer.network)).abs().max() > 1e-4
    saved = trainer.get_model()[1]
    assert all(torch.equal(saved[name], p) for name, p in trainer.ema_model.named_parameters())


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_the_scheduled_rate_reaches_every_parameter_group(optimizer):
    trainer = create_trainer(f"optimizer={optimizer}", "steps=6", "decay_fraction=0.5", "learning_rate=0.006")
    for step, expected in enumerate([0.003, 0.006, 0.006, 0.006, 0.004, 0.002]):
        trainer.train_step([create_batch(step)])
        rates = [float(group["lr"]) for o in trainer.optimizers for group in o.param_groups]
        assert rates == pytest.approx([expected] * len(rates))


def test_an_overflow_skips_the_update_even_if_the_optimizer_ignores_found_inf(monkeypatch):
    step = torch.optim.AdamW.step

    def step_ignoring_found_inf(self):
        self.found_inf = None
        step(self)

    monkeypatch.setattr(torch.optim.AdamW, "step", step_ignoring_found_inf)
    trainer = create_trainer()
    trainer.scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    trainer.train_step([create_batch(0)])
    before = [flatten_parameters(network) for network in (trainer.network, trainer.ema_model)]

    hook = trainer.network.stem.weight.register_hook(lambda gradient: gradient + torch.inf)
    trainer.train_step([create_batch(1)])
    after = [flatten_parameters(network) for network in (trainer.network, trainer.ema_model)]
    assert all(map(torch.equal, after, before)) and trainer.scaler.get_scale() == 512

    hook.remove()
    trainer.train_step([create_batch(2)])
    assert trainer.has_finite_weights() and not torch.equal(flatten_parameters(trainer.network), before[0])


def test_noise_skip_is_applied_in_training():
    batch = create_batch(0)._replace(u=torch.full((4,), 0.999))  # here ε ≈ x, which the skip passes on
    assert create_trainer().train_step([batch]) > 0.8
    assert create_trainer("architecture.noise_skip=true").train_step([batch]) < 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_graphs_train_as_eager_steps_do():
    def compute_update(use_graphs):
        """Of the EMA weights over 12 steps, each with a new batch and learning rate."""
        trainer = create_trainer(
            "steps=12", "warmup_steps=6", "decay_fraction=0.5", f"cuda_graphs={use_graphs}", cpu=False
        )
        start = flatten_parameters(trainer.ema_model)
        for step in range(12):
            trainer.train_step([create_batch(step)])
        return flatten_parameters(trainer.ema_model) - start

    expected, actual = compute_update(False), compute_update(True)
    assert (actual - expected).norm() < 0.05 * expected.norm()
