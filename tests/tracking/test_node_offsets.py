import torch

from volucap_gs.tracking.node_offsets import NodeOffsets

RATE = 0.01


def two_patches(count=600):
    means = torch.rand(count, 3, generator=torch.Generator().manual_seed(0))
    means[count // 2 :, 0] += 10
    return means


def first_step(offsets, grads):
    return offsets.step({"means": grads}, {"means": RATE})["means"]


def test_a_patch_follows_what_its_noisy_gradients_share(cpu):
    means = two_patches()
    grads = torch.randn(means.shape, generator=torch.Generator().manual_seed(1))
    grads[:300, 1] += 0.6
    grads[300:, 1] -= 0.6
    assert (grads[:300, 1] > 0).float().mean() < 0.8
    changes = first_step(NodeOffsets(means, torch.ones(600), 30, ["means"], cpu), grads)[:, 1]
    assert (changes[:300] < 0).float().mean() > 0.97
    assert (changes[300:] > 0).float().mean() > 0.97


def test_shares_follow_their_splats_when_rows_are_taken(cpu):
    scales, rows = torch.linspace(1, 6, 600), torch.tensor([599, 3, 3, 250])
    offsets = NodeOffsets(two_patches(), scales, 16, ["means"], cpu)
    offsets.take_rows(rows)
    torch.testing.assert_close(first_step(offsets, torch.ones(4, 3)), -RATE * scales[rows, None].expand(4, 3))


def test_a_handful_of_splats_at_one_place_share_one_node(cpu):
    offsets = NodeOffsets(torch.ones(5, 3), torch.ones(5), 16, ["means"], cpu)
    torch.testing.assert_close(first_step(offsets, torch.ones(5, 3)), torch.full((5, 3), -RATE))
