from layoutdiff.errors import exit_on_error
from layoutdiff.runtime.process import configure_process
from train.config.arguments import parse_arguments


def main() -> None:
    config = parse_arguments()
    configure_process()  # after parsing, so that a typo does not wait for torch
    import torch

    from train.loop import train

    torch.backends.cudnn.benchmark = True
    try:
        train(config)
    except torch.OutOfMemoryError:
        raise SystemExit("error: out of GPU memory; lower micro_batch, or set checkpointing=true") from None


if __name__ == "__main__":
    with exit_on_error():
        main()
