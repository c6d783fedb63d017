"""The prediction command. It imports little until its flags are checked."""

from uvl.cli.flags import Parser, as_a_command, path, print_facts
from uvl.cli.process import quick_imports


def main(arguments: list[str] | None = None) -> None:
    parser = Parser(description="Sort a folder of images with a finished run.")
    parser.add_argument("--run_dir", type=path, required=True, help="A finished run's folder.")
    parser.add_argument("--images", type=path, required=True, help="A folder, or one file.")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="By default a GPU, if any.")
    flags = parser.parse_args(arguments)
    with as_a_command(flags.modules):
        with quick_imports():
            from uvl.pipeline.prediction import NAMES
            from uvl.sorter import load
            from uvl.store.staging import refuse_early
            from uvl.training.devices.choice import prediction_device

        one = flags.images.is_file()
        refuse_early(flags.out, NAMES, None if one else flags.images, flags.labels)
        sorter = load(flags.run_dir, prediction_device(flags.device))
        found = sorter.sort([flags.images] if one else flags.images)
        facts = found.save(flags.out, flags.files, flags.labels)
        if one:
            facts["Cluster"] = str(found.clusters[0])
        if one and found.classes and (name := found.classes.labels[0]):
            facts["Class"] = f"{name}, with a probability of {found.classes.confidence[0]:.2f}"
        print_facts(facts, flags.out)
