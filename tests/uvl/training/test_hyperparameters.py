"""TensorBoard and a user's own logger get a run's settings and scores."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tests.helpers import (
    results_of,
    train,
)


def test_tensorboard_has_the_learning_rate_and_the_settings(brief, tmp_path):
    train(
        "--config=autoencoder_mnist",
        *brief,
        "--evaluation.headline.clusters=10",
        f"--run_dir={tmp_path}",
    )
    events = EventAccumulator(str(tmp_path)).Reload()
    rates = [event.value for event in events.Scalars("learning_rate/group_0")]
    assert rates[0] > rates[-1] > 0
    content = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert (
        HParamsPluginData.FromString(content)
        .session_start_info.hparams["data.batch_size"]
        .number_value
        == 32
    )
    assert len(events.Scalars("test/cluster_accuracy")) == 1


def test_mlflows_file_store_gets_the_hyperparameters_and_the_scores(brief, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient

    store = (tmp_path / "mlruns").as_uri()
    logger = "--trainer.logger=MLFlowLogger", f"--trainer.logger.tracking_uri={store}"
    train(
        "--config=simclr_mnist",
        *brief,
        *logger,
        "--model.temperature=0.3",
        "--run_dir",
        tmp_path / "run",
    )
    client = MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("lightning_logs").experiment_id])
    assert run.data.params["model.temperature"] == "0.3"
    assert run.data.params["model.augmentation.rotation"].startswith("12")
    assert not [name for name in run.data.params if "logger" in name]
    accuracy = results_of(tmp_path / "run")["accuracy"]
    assert run.data.metrics["test/cluster_accuracy"] == pytest.approx(accuracy)
    assert run.info.status == "FINISHED"
