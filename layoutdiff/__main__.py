import argparse

from layoutdiff.commands import doctor, edit, generate, label, layouts, prepare, synthesize
from layoutdiff.errors import exit_on_error


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m layoutdiff", description="Generate images from labelled boxes."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (generate, edit, synthesize, label, layouts, prepare, doctor):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    with exit_on_error():
        args.run(args)


if __name__ == "__main__":
    main()
