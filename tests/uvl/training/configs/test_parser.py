"""Flags and configs mean the same however they are typed or saved."""

import codecs

import pytest
import yaml

from clustering.clusterer import Clusterer
from lightning_modules.optimisation import Optimisation
from tests.helpers import CONFIGS, train
from uvl.training.configs.parser import Parser


def test_the_parser_itself_raises_the_short_message():
    parser = Parser()
    parser.add_argument("--clusterer", type=Clusterer | None)
    parser.add_argument("--optimisation", type=Optimisation | None)

    def kmeans(clusters):
        return {"clusterer": {"class_path": "KMeans", "init_args": {"clusters": clusters}}}

    for parse, given in (parser.parse_object, dict), (parser.parse_string, yaml.safe_dump):
        with pytest.raises(ValueError, match=r"^clusterer\.clusters must be a whole .*, not few$"):
            parse(given(kmeans("few")))
    with pytest.raises(ValueError, match=r"^clusterer: there is no class Absent\. Give .*$"):
        parser.parse_args(["--clusterer=Absent"])
    with pytest.raises(ValueError, match=r"^[^\n]*must be above 0, not 0.0$"):
        parser.instantiate(parser.parse_args(["--optimisation.learning_rate=0"]))


def printed_config(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        train(*arguments, "--print_config")
    return yaml.safe_load(capsys.readouterr().out)


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.rglob("*.yaml")) - {CONFIGS / "gpu.yaml"}),
    ids=lambda path: path.stem,
)
def test_every_config_means_the_same_by_name_and_as_windows_saves_it(path, tmp_path, capsys):
    saved = tmp_path / "saved.yaml"
    saved.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    by_name = printed_config(capsys, "--config", path.relative_to(CONFIGS).with_suffix(""))
    assert printed_config(capsys, "--config", saved) == by_name
    assert by_name["model"]["class_path"].startswith("lightning_modules.")


@pytest.mark.parametrize("spelling", ["1e-3", "1E-3", "1.0e-03", ".001"])
def test_every_spelling_of_a_number(spelling, tmp_path, capsys):
    second = tmp_path / "second.yaml"
    second.write_text(f"model: {{init_args: {{optimisation: {{learning_rate: {spelling}}}}}}}")
    config = printed_config(capsys, "--config=scae_mnist", "--config", second)
    assert config["model"]["init_args"]["optimisation"]["learning_rate"] == 0.001


def test_a_flag_wins_wherever_it_stands(capsys):
    config = printed_config(capsys, "--trainer.max_epochs=77", "--config=scae_mnist")
    assert config["trainer"]["max_epochs"] == 77


@pytest.mark.parametrize(
    "flag", [["--model.neighbours.pool", "null"], ["--model.init_args.neighbours.pool=null"]]
)
def test_a_flag_empties_a_nested_setting_and_keeps_its_siblings(flag, capsys):
    model = printed_config(capsys, "--config=moco_mnist", *flag)["model"]["init_args"]
    assert (model["neighbours"]["pool"], model["neighbours"]["after_epochs"]) == (None, 3)
