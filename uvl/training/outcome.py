"""What a run of training reports: its scores, its test clusters, and the table on the screen."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clustering.novelty import Novelty
from clustering.storage import settings
from datamodules.images import Split, Splits
from lightning_modules.method import Method
from uvl.callbacks import Evaluation, Evaluator
from uvl.tables import as_text, write_table
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.record import describe_accuracy, describe_test, finish_run
from uvl.training.runs.titles import describe_method

LABELLED_COLUMNS = {
    "matched": "matched_accuracy",
    "majority": "majority_accuracy",
    "NMI": "nmi",
    "ARI": "ari",
}
LABEL_FREE_COLUMNS = {
    "silhouette": "silhouette",
    "largest": "largest_cluster",
    "smallest": "smallest_cluster",
}
NO_ACCURACY = "There is no accuracy without labels; --data.labels takes `folders` or a CSV."


def scores(evaluation: Evaluator, val: Evaluation, test: Evaluation) -> dict[str, Any]:
    choice = evaluation.choice
    return {
        "accuracy": test.accuracy,
        "clusters": test.fitted[0].clusterer.clusters,
        "assignment": test.assignment,
        "clusterer": test.fitted[0].clusterer.name,
        "cluster_choice": choice and {"reason": choice.reason, "scores": choice.scores},
        "validation_clusterer": evaluation.validation_clusterer,
        "val_accuracy": val.accuracy,
        "evaluations": {
            named.clusterer.name: settings(named.clusterer)
            | tested.scores
            | {"val": validated.scores}
            for named, tested, validated in zip(test.fitted, test.scored, val.scored, strict=True)
        },
        "supervised": test.supervised | {"val": val.supervised} if test.supervised else {},
    }


def write(
    folder: RunFolder, results: dict[str, Any], method: Method, splits: Splits, test: Evaluation
) -> None:
    each_once = {"test": splits.test} if splits.test.is_all else splits._asdict()
    method.write_files(
        folder.path, {name: (_names(split), split.pixels) for name, split in each_once.items()}
    )
    _write_test_clusters(folder.test_clusters, test)
    finish_run(folder, results, test.fitted[0], Novelty.of(test.features.float().cpu().numpy()))


def _names(split: Split) -> Sequence[object]:
    return range(len(split)) if split.names is None else list(map(as_text, split.names))


def _write_test_clusters(path: Path, test: Evaluation) -> None:
    clusters, names = test.scored[0].clusters.tolist(), test.split.names
    if names is None:
        write_table(path, ["index", "cluster"], enumerate(clusters))
        return
    by_name = enumerate(sorted(zip(names, clusters, strict=True)))
    rows = ((index, cluster, as_text(name)) for index, (name, cluster) in by_name)
    write_table(path, ["index", "cluster", "path"], rows)


def summary(folder: RunFolder | None, results: dict[str, Any]) -> str:
    labelled = results["accuracy"] is not None
    columns = LABELLED_COLUMNS if labelled else LABEL_FREE_COLUMNS
    lines = [
        f"\n{describe_method(results)} on {results['dataset']}, {describe_test(results)}, "
        f"{results['wall_seconds']:.0f} s\n",
        f"  {'clusterer':<12}{'clusters':>9}" + "".join(f"{title:>11}" for title in columns),
    ]
    for name, scored in results["evaluations"].items():
        cells = "".join(f"{scored[key]:>11.4f}" for key in columns.values())
        lines.append(f"  {name:<12}{scored['clusters']:>9}{cells}")
    for name, score in results["supervised"].items():
        if name != "val":
            lines.append(f"  {name} {score:.4f} (trained on labels, scored on other images)")
    if choice := results.get("cluster_choice"):
        lines.append(f"\n{choice['reason']}")
    lines.append(f"\nAccuracy {describe_accuracy(results)}" if labelled else f"\n{NO_ACCURACY}")
    if folder:
        page = folder.report.name
        lines.append(f"Results are in {folder.path}; open {page} there. For curves and pictures:")
        lines.append(f"  tensorboard --logdir {shlex.quote(str(folder.path))}")
    return "\n".join(lines)
