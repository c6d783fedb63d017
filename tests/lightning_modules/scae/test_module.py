"""SCAE's loss against the plain model in `benchmarks/`, and what its options change."""

import copy
import math

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LambdaCallback
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.plain_scae import plain_losses
from datamodules.images import Batch
from datamodules.preparation.deskew import deskewed, size_normalised
from lightning_modules.optimisation import Optimisation
from lightning_modules.scae import SCAE, module, poses
from lightning_modules.scae.fused_likelihood import can_fuse
from lightning_modules.scae.settings import LossWeights, ObjectSettings, PartSettings, Stages
from tests.helpers import Digits, digit_batch, fit, real_digits
from uvl.training.command import Command
from uvl.training.isolation import flushing_denormals

SMALL = PartSettings(channels=(8, 8, 8, 8))


def small_scae(**settings):
    settings = {"part_capsules": SMALL, "presence_noise": 0} | settings
    return SCAE((1, 28, 28), parts=6, objects=5, **settings)


def gradients(model, loss):
    names, parameters = zip(*model.named_parameters(), strict=True)
    found = torch.autograd.grad(loss, parameters, materialize_grads=True, retain_graph=True)
    return dict(zip(names, found, strict=True))


@pytest.mark.parametrize(("hard_mask", "tied"), [(True, 0), (True, 3), (False, 0)])
@pytest.mark.parametrize("normalise_votes", [True, False])
def test_every_term_and_gradient_is_the_plain_models(hard_mask, tied, normalise_votes):
    objects = ObjectSettings(hard_mask=hard_mask, normalise_votes=normalise_votes)
    model, batch = small_scae(object_capsules=objects).double(), digit_batch(6)
    with torch.no_grad():  # zero masks and biases would hide mistakes
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        model.part_encoder.outputs.bias[:tied, :, 6] = 50  # a presence of exactly 1
    ours, plain = model.losses(batch), plain_losses(model, model.to_unit(batch.images))
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(gradients(model, sum(terms.values())) for terms in (ours, plain)))


@pytest.mark.parametrize("predict_templates", [False, True])
@pytest.mark.parametrize("alpha_masks", [False, True])
def test_the_kernel_is_the_default_and_changes_no_gradient(
    predict_templates, alpha_masks, monkeypatch
):
    parts = PartSettings((8,) * 4, predict_templates=predict_templates, alpha_masks=alpha_masks)
    model, batch = small_scae(part_capsules=parts), digit_batch(4)
    with monkeypatch.context() as patch:
        patch.delattr(module, "dense_log_likelihood")
        fused = gradients(model, model.losses(batch)["image_likelihood"])
    model.fused = False
    monkeypatch.delattr(module, "fused_log_likelihood")
    dense = gradients(model, model.losses(batch)["image_likelihood"])
    torch.testing.assert_close(fused, dense, rtol=1e-3, atol=1e-3)


def test_hidden_parts_take_their_embeddings_with_them():
    encoder = small_scae(object_capsules=ObjectSettings(part_embeddings=True)).object_encoder
    parts, presence = torch.randn(4, 6, 144), torch.eye(6)[[2, 5, 0, 2]]
    hard, encoder.hard_mask = encoder(parts, presence).values, False
    torch.testing.assert_close(hard, encoder(parts, presence).values)


def test_objects_teach_only_the_features_of_parts():
    model = small_scae()
    found = gradients(model, model.losses(digit_batch(4))["part_likelihood"])
    pose_and_presence, features = found["part_encoder.outputs.bias"].tensor_split([7], dim=-1)
    assert features.any()
    assert not pose_and_presence.any()
    assert not any(
        gradient.any() for name, gradient in found.items() if name.startswith("part_decoder")
    )


def test_one_setting_adds_view_agreement_and_results_name_it():
    published, ours = small_scae(), small_scae(view_agreement=True)
    added = set(ours.losses(digit_batch(4))) - set(published.losses(digit_batch(4)))
    assert added == {"part_agreement", "object_agreement"}
    assert ours.details()["view_agreement"]
    assert not published.details()["view_agreement"]


def test_normalised_digits_reach_the_losses_and_the_features_and_results_say_so():
    ours, plain = small_scae(deskew=True, normalise_size=True).eval(), small_scae().eval()
    plain.load_state_dict(ours.state_dict())
    batch = digit_batch(4)
    normalised = size_normalised(deskewed(batch.images / 255))
    torch.testing.assert_close(ours.embed(batch.images / 255), plain.embed(normalised))
    expected = plain.losses(Batch(255 * normalised, batch.indices))
    torch.testing.assert_close(ours.losses(batch), expected)
    assert ours.settings_for_handwriting() == {"deskew": "false", "normalise_size": "false"}


def test_a_weight_of_zero_silences_its_term():
    model = small_scae(weights=LossWeights(image_likelihood=0))
    found = gradients(model, sum(model.losses(digit_batch(4)).values()))
    assert not found["part_decoder.template_logits"].any()


def test_embedding_is_free_of_noise_and_of_the_batch():
    model, images = small_scae(presence_noise=2, canvas=40), digit_batch(6).images.numpy()
    torch.testing.assert_close(model.embed_all(images)[:2], model.embed_all(images[:2]))
    assert model.training


def test_a_pose_is_shear_times_scale_times_rotation():
    raw = torch.tensor([0.3, -0.2, 0.1, 0.05, -0.07, 0.11])
    sx, sy = (raw[:2].sigmoid() + 0.01).tolist()
    h, tx, ty = (5 * raw[3:]).tanh().tolist()
    cos, sin = math.cos(0.2 * math.pi), math.sin(0.2 * math.pi)
    linear = torch.linalg.multi_dot(
        list(torch.tensor([[[1, h], [0, 1]], [[sx, 0], [0, sy]], [[cos, -sin], [sin, cos]]]))
    )
    pose = poses.from_raw(raw)
    torch.testing.assert_close(pose.view(2, 3), torch.cat([linear, torch.tensor([[tx], [ty]])], 1))
    torch.testing.assert_close(poses.compose(pose, poses.invert(pose)), torch.eye(2, 3).flatten())


def test_each_stage_trains_its_own_side_at_its_own_rate():
    stages = Stages(parts=0.2, objects=0.4, parts_rate=0.5, templates_rate=3, joint_rate=0.1)
    parts = PartSettings(channels=(8, 8, 8, 8), batch_norm=True)
    optimisation = Optimisation(learning_rate=0.01, schedule="constant")
    model = small_scae(stages=stages, part_capsules=parts, optimisation=optimisation)
    changed, rates = [], []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, *_):
            self.before = copy.deepcopy(model.state_dict())
            rates.append([group["lr"] for group in trainer.optimizers[0].param_groups])

        def on_train_batch_end(self, *_):
            now = model.state_dict()
            changed.append({n.split("_")[0] for n in now if not now[n].equal(self.before[n])})

    fit(model, Digits(batch_size=4), max_steps=5, callbacks=[Watch()])
    assert changed == [{"part"}, {"object"}, {"object"}, *[{"part", "object"}] * 2]
    assert rates[0] == pytest.approx([0.01, 0.005, 0.03])
    assert rates[-1] == pytest.approx([0.01, 0.0005, 0.003])


@pytest.mark.parametrize(
    ("own_schedules", "places"),
    [(True, [(0, 3), (1, 3), (2, 3), (0, 2), (1, 2)]), (False, [(step, 5) for step in range(5)])],
)
def test_each_stage_may_have_a_schedule_of_its_own(own_schedules, places):
    model, rates = small_scae(stages=Stages(0.6, 0.4, own_schedules=own_schedules)), []
    watch = LambdaCallback(
        on_train_batch_start=lambda trainer, *_: rates.append(
            trainer.optimizers[0].param_groups[0]["lr"]
        )
    )
    fit(model, Digits(batch_size=4), max_steps=5, callbacks=[watch])
    assert rates == pytest.approx([1e-3 * Optimisation().share_of_rate(*place) for place in places])
    assert "_extra_state" not in model.state_dict()  # released checkpoints have none


@pytest.mark.parametrize("stages", [Stages(), Stages(parts=0.5, own_schedules=True)])
def test_a_run_with_no_end_trains_both_sides_at_once(stages):
    model = small_scae(stages=stages)
    stop = LambdaCallback(on_train_batch_end=lambda run, *_: setattr(run, "should_stop", True))
    assert fit(model, Digits(batch_size=4), max_epochs=-1, callbacks=[stop]).global_step == 1
    assert all(weight.grad is not None for weight in model.parameters())


def test_sets_of_objects_are_independent_models_on_the_same_parts():
    both, alone, batch = small_scae(object_sets=2).eval(), small_scae().eval(), digit_batch(4)
    images, losses, features = batch.images / 255, [], []
    alone.part_encoder, alone.part_decoder = both.part_encoder, both.part_decoder
    for alone.object_encoder, alone.object_decoder in both._object_sets:
        losses.append(alone.losses(batch))
        features.append(alone.embed(images))
    assert not features[0].allclose(features[1])
    torch.testing.assert_close(both.embed(images), torch.cat(features, 1))
    mean = {name: (term + losses[1][name]) / 2 for name, term in losses[0].items()}
    torch.testing.assert_close(both.losses(batch), mean)


def test_the_pure_config_adds_only_the_logit_penalty_and_results_name_it():
    model, batch = Command(["--config=scae_mnist", "--data.embedded=true"]).model, digit_batch(4)
    published = plain_losses(small_scae(), batch.images / 255)
    assert set(model.losses(batch)) == {*published, "presence_logits"}
    assert not model.neighbours.used
    assert {"logit_penalty", "linear_encoder"} <= set(model.details()) - set(small_scae().details())


def test_the_logit_penalty_is_each_objects_square_and_the_mean_of_its_votes():
    model = small_scae(weights=LossWeights(presence_logits=0.5), presence_noise=2)
    head = model.object_decoder.presences
    head.weight.data.zero_()
    head.bias.data[:] = torch.tensor([3, 1, 1, 1, -2, -2, -2])
    found = model.losses(digit_batch(4))["presence_logits"]
    assert found.item() == pytest.approx(0.5 * 5 * (9 + 2.5))


def test_the_linear_encoder_gives_all_objects_one_affine_code():
    encoder = small_scae(object_capsules=ObjectSettings(encoder="linear")).object_encoder
    first, second = torch.randn(2, 4, 6, 144)
    encoder(3 * first + 1, None)  # moves the running statistics
    encoder.eval()
    codes = [encoder(parts, None).values for parts in (first, second, 0.3 * first + 0.7 * second)]
    torch.testing.assert_close(codes[2], 0.3 * codes[0] + 0.7 * codes[1])
    assert not codes[0].allclose(codes[1])
    assert (codes[0] == codes[0][:, :1]).all()


@pytest.mark.filterwarnings("ignore:Collapse")
def test_the_parts_learn_to_tell_digits_apart_and_the_objects_to_predict_them(tmp_path):
    """Three seeds give an NMI of 0.56 to 0.59, which in so short a run is the parts' work, and a
    log-likelihood of 9 for each part. Untrained votes give less than 0."""
    cli = Command([
        "--config=scae_mnist", f"--run_dir={tmp_path}", "--data=tests.helpers.Digits",
        "--data.batch_size=32", "--trainer.max_epochs=-1", "--trainer.max_steps=1000",
        "--trainer.limit_val_batches=0", "--trainer.logger=false", "--trainer.accelerator=cpu",
        "--trainer.enable_checkpointing=false", "--model.object_sets=1",
        "--model.stages.parts=0.5", "--model.stages.objects=0.5",
        "--model.part_capsules.channels=[16,32,32,32]",
    ])  # fmt: skip
    with flushing_denormals():
        cli.prepare().train()
    training, test = real_digits()
    kmeans = KMeans(10, n_init=3, random_state=0).fit(cli.model.embed_all(training.images).numpy())
    clusters = kmeans.predict(cli.model.embed_all(test.images).numpy())
    assert normalized_mutual_info_score(test.labels, clusters) > 0.46
    parts, objects = cli.model.eval()(cli.model._on_canvas(digit_batch(200).images / 255))
    terms = cli.model._object_terms(parts, objects, cli.model.object_decoder)
    assert -terms["part_likelihood"] / parts.presence.sum(1).mean() > 3
    parse = cli.model.parse(test.images[:200])
    owned = parse.votes.take_along_dim(parse.owners.clamp_min(0)[:, None, :, None, None], 1)[:, 0]
    assert (parse.owners >= 0).float().mean() > 0.9
    assert (owned - parse.part_poses).std() < 0.9 * parse.part_poses.std(0).mean() + 0.02


def test_parts_in_windows_move_with_the_image_and_centred_objects_do_not():
    settings = {
        "part_capsules": PartSettings((8, 8), (2, 2), window=0.7),
        "object_capsules": ObjectSettings(centred=True),
    }
    model, image = SCAE((1, 60, 60), 5, 4, **settings), torch.zeros(1, 1, 60, 60)
    image[..., 20:28, 24:30] = torch.rand(8, 6)
    with torch.no_grad():  # so that each part attends to the blot, and not to the empty ground
        for layer in model.part_encoder.convolutions[::2]:
            layer.bias.zero_()
        model.part_encoder.attention.weight.abs_().mul_(1000)
    here, there = model.parse(image), model.parse(image.roll(12, 3))
    shift = torch.tensor([[0, 0, 12 / 30], [0, 0, 0]])
    torch.testing.assert_close(there.part_poses, here.part_poses + shift, atol=1e-3, rtol=0)
    torch.testing.assert_close(there.votes, here.votes + shift, atol=1e-3, rtol=0)
    torch.testing.assert_close(there.object_presences, here.object_presences, atol=1e-3, rtol=0)
    for other in image[:0], image[..., :28, :28]:
        with pytest.raises(ValueError, match=r"one or more images of \(1, 60, 60\)"):
            model.parse(other)
    with pytest.raises(ValueError, match="from 0 to 0, not 1"):
        model.parse(image, object_set=1)


def test_the_authors_start_is_a_cut_normal_with_zero_biases():
    model = SCAE((1, 28, 28), initialisation="authors")
    layers = {1152: model.part_encoder.convolutions[2], 256: model.object_decoder.mlp[0]}
    for fan_in, layer in layers.items():
        weights = layer.weight.detach() * fan_in**0.5
        assert weights.abs().max() <= 2.0001
        assert float(weights.std()) == pytest.approx(0.88, abs=0.01)  # of a normal cut at 2
        assert not layer.bias.any()


def test_the_target_count_of_objects_and_the_floor_on_scales():
    objects = ObjectSettings(per_image=4.3, smallest_scale=5)
    model, batch = small_scae(object_capsules=objects), digit_batch(4)
    parts, found = model(model.to_unit(batch.images))
    expected = 2 * (found.prior_presence.sum(1) - 4.3).square().mean()
    torch.testing.assert_close(model.losses(batch)["prior_within"], expected)
    assert model.object_decoder.vote(found, parts.pose).scale.min() > 5


@pytest.mark.parametrize(("limit", "fuses"), [(None, False), (75, True)])
def test_limited_masks_stay_in_the_fused_kernels_range(limit, fuses):
    model = SCAE((1, 28, 28), parts=2, objects=2, part_capsules=PartSettings(mask_limit=limit))
    model.part_decoder.mask_logits.data.fill_(120)
    assert can_fuse(model.part_decoder(model.part_encoder(torch.rand(2, 1, 28, 28), 0))) == fuses


def test_a_number_outside_its_range_is_named_with_its_group():
    with pytest.raises(ValueError, match=r"model\.weights\.deformation must be 0 or more"):
        small_scae(weights=LossWeights(deformation=-1))
