import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutdiff import InputError
from train.config.arguments import parse_arguments

PATHS = ["data=d", "out=o"]


def test_a_file_changes_a_preset_and_the_command_line_changes_the_file(tmp_path):
    text = "preset: starter\nSteps: 1_000\nlearning_rate: 1e-4\nclasses: [sky, 'tie, bow']\n"
    text += "checkpointing: yes\narchitecture:\n  multipliers: [1, 2]\n"
    (tmp_path / "run.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    config = parse_arguments(
        [str(tmp_path / "run.yaml"), *PATHS, "steps=7", "architecture.object_aware=false"]
    )
    assert (config.steps, config.learning_rate, config.checkpointing) == (7, 1e-4, True)
    assert (config.classes, config.optimizer) == (("sky", "tie, bow"), "muon")
    assert config.architecture == {"multipliers": (1, 2), "object_aware": False}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["debug", *PATHS, "step=3"], "unknown key 'step'; nearest: steps"),
        (["debug", *PATHS, "architecture.widht=3"], "nearest: architecture.width"),
        (["debug", *PATHS, "steps=many"], "steps must be a valid integer, not 'many'"),
        (["debug", *PATHS, "ema=2"], "ema must be less than or equal to 1, not '2'"),
        (["debug", *PATHS, "learning_rate=inf"], "learning_rate must be a finite number, not 'inf'"),
        (["debug", *PATHS, "dropout=nan"], "dropout must be .*, not 'nan'"),
        (["debug", *PATHS, "optimizer=sgd"], "optimizer must be 'adamw' or 'muon', not 'sgd'"),
        (
            ["debug", *PATHS, "save_precision=int4"],
            "save_precision must be 'float32', 'bfloat16', 'float16' or 'int8', not 'int4'",
        ),
        (["debug", *PATHS, "compile=maybe"], "compile must be a valid boolean, not 'maybe'"),
        (
            ["debug", *PATHS, "architecture.multipliers=1,x"],
            r"architecture.multipliers\[1\] must be .*, not 'x'",
        ),
        (["debug", *PATHS, "sampling.steps=0"], "sampling.steps must be .* 1, not '0'"),
        (["debug", *PATHS, "sampling.sampler=dim"], "unknown sampler 'dim'; nearest: ddim"),
        (["debug", *PATHS, "explicit_keys=steps"], "unknown key 'explicit_keys'"),
        (["debug", *PATHS, "steps", "3"], "key=value"),
        (["startr", *PATHS], "unknown preset 'startr'; nearest: starter"),
        (["debug"], "data=PATH"),
    ],
)
def test_mistakes_are_named(argv, message):
    with pytest.raises(InputError, match=message):
        parse_arguments(argv)


@given(st.lists(st.integers(1, 9), min_size=1), st.sampled_from(["{}", "[{}]"]), st.sampled_from([",", ", "]))
def test_lists_parse_in_either_notation(numbers, template, separator):
    text = template.format(separator.join(map(str, numbers)))
    config = parse_arguments(["debug", *PATHS, f"architecture.multipliers={text}"])
    assert config.architecture == {"multipliers": tuple(numbers)}


def test_overriding_the_sampler_discards_the_presets_step_count():
    assert "steps" not in parse_arguments(["starter", *PATHS, "sampling.sampler=ddpm"]).sampling
