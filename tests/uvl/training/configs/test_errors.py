"""A mistake in a flag or a config ends in a line or two, with nothing written."""

import pytest

from tests.helpers import CONFIGS, command, train

MISTAKES = [
    ("scae_mnist --trainer.max_epoch=3", "Did you mean trainer.max_epochs?"),
    ("scae_mnist --model.part=3", "Did you mean parts?"),
    ("scae_mnist --model.views.rotaton=3", "Did you mean views.rotation?"),
    ("scae_mnist --model.parts=many", "parts must be a whole number, not many"),
    ("scae_mnist --save_minutes=soon", "save_minutes must be a number, not soon"),
    ("scae_mnist --clusters=few", "clusters must be a whole number or auto, not few"),
    ("scae_mnist --trainer=fast", "trainer must be `key: value` settings, not fast"),
    (
        "scae_mnist --model.part_capsules.strides=[a]",
        "strides must be a list (each a whole",
    ),
    ("scae_mnist --model=lightning_modules.scae.SCEA", "model: there is no class"),
    ("scae_mnist --data=MNISST", "data: there is no class MNISST. Did you mean MNIST?"),
    ("scae_mnist --model=absent.Net", "(No module named 'absent')"),
    ("scae_mnist --model=torch.nn.ReLU", "model must be a Method, not torch.nn.ReLU"),
    ("scae_mnist --evaluation.headline=KMaens", "Did you mean KMeans?"),
    ("scae_mnist --evaluation.headline.cluster=3", "headline: there is no setting cluster. Did"),
    ("scae_mnist --evaluation.headline.clusters=x", "evaluation.headline.clusters must be a whole"),
    ("scae_mnist --evaluation.headline.clusters=0", "clusters must be"),
    ("scae_mnist --trainer.callbacks=[absent.Hook]", "callbacks: there is no class absent.Hook"),
    ("scae_mnist --trainer.devices=0", "devices"),
    ("configs/scea_mnist.yaml", "Did you mean scae_mnist?"),
    ("scae_mnist --evaluation.headline.clusters=500", "500 clusters are more than the 320 images"),
    ("scae_mnist --evaluate_only=true", "needs a checkpoint"),
    ("scae_mnist --ckpt_path=absent.ckpt", "there is no checkpoint absent.ckpt"),
    ("scae_mnist --model.canvas=20", "model.canvas"),
    ("scae_mnist --model.object_capsules.blocks=2", "blocks is a setting of the set transformer"),
    ("scae_mnist --model.part_capsules.strides=[4,4,4,4]", "model.part_capsules.strides"),
    ("scae_mnist --model.views.log_scale_x=[1,0]", "augmentation's log_scale_x must be"),
    ("scae_mnist --data.val_size=400", "data.val_size"),
    ("scae_mnist --data.root=absent --data.download=false", "no IDX files in absent"),
    ("scae_mnist --trainer.accelerator=abacus", "abacus"),
    ("moco_mnist --model.momentum=1.5", "model.momentum must lie between 0 and 1"),
    ("moco_mnist --model.temperature=0", "model.temperature must be above 0"),
    ("moco_mnist --model.backbone=alexnet", "model.backbone alexnet needs images of 63 pixels"),
    ("moco_mnist --model.backbone=vgg", "must be one of small_cnn"),
    ("paper/moco_mnist --model.queue_length=0", "model.queue_length"),
    ("autoencoder_mnist --model.bottleneck=0", "model.bottleneck"),
    ("autoencoder_mnist --model.optimisation.learning_rate=-1", "optimisation.learning_rate"),
    ("infogan_mnist --model.categories=1", "model.categories"),
    ("infogan_mnist --model.channels=[8,8,8,8,8]", "model.channels"),
    ("infogan_mnist --clusters=5", "--model.categories"),
    ("dec_mnist --model.layerwise_share=0.95", "must add up to less than 1"),
    ("iic_mnist --model.clusters=50", "model.overclusters must be above"),
    ("iic_mnist --clusters=5", "--model.clusters"),
    ("scan_mnist --model.nearest_neighbours=0", "model.nearest_neighbours"),
    ("best_mnist --model.neighbours.shared=12", "model.neighbours.shared"),
    ("gmm_mnist --evaluation.headline.pca=null", "set pca"),
    ("kmeans_mnist --evaluation.headline=null", "set evaluation.headline"),
]


def refusal(*arguments):
    with pytest.raises(SystemExit) as stop:
        train(*arguments)
    assert len(stop.value.code.splitlines()) <= 2
    return stop.value.code


@pytest.mark.parametrize(("words", "message"), MISTAKES, ids=[words for words, _ in MISTAKES])
def test_a_mistake_is_named_before_anything_is_written(
    words, message, brief, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert message in refusal(*brief, "--config", *words.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rotation:", "rotatoin:", "Did you mean views.rotation?"),
        ("trainer:", "trainr:", "Did you mean trainer"),
        ("  init_args:\n    parts", "  init_arg:\n    parts", "Did you mean init_args?"),
        ("objects: 24", "objects:", "model.objects must be a whole number, not empty"),
        ("rotation: 12", "rotation:", "model.views.rotation must be a number, not empty"),
        ("view_agreement: true", "view_agreement:", "must be true or false, not empty"),
        ("epoch_fit_size: 5000", "assignment: null", "evaluation.assignment must be one of"),
        ("      pool: 4000", "", "neighbours has no settings under it"),
        ("  max_epochs: 8\n  gradient", "# gradient", "trainer has no settings under it"),
        ("objects: 24", "parts: 24", "parts is set twice"),
        ("objects: 24", "objects: 024", "would be octal"),
        ("  max_epochs", "\tmax_epochs", "not tabs"),
        ("trainer:", "#" * 2**20 + "\ntrainer:", "larger than 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_a_config_is_named(old, new, message, brief, tmp_path):
    text = (CONFIGS / "scae_contrastive_mnist.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text.replace(old, new, 1))
    assert message in refusal("--config", tmp_path / "mine.yaml", *brief)


def test_a_config_must_choose_a_method_and_data():
    assert "no method or no data set is chosen" in refusal("--config=gpu")


def test_the_command_fails_with_no_traceback():
    process = command("--config", "scae_mnist", "--sed_everything", "1")
    assert process.returncode == 1
    assert process.stderr.strip().splitlines() == [
        "error: there is no setting sed_everything. Did you mean seed_everything?"
    ]
