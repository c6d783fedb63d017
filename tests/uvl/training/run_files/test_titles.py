"""A result's name says what was added to the published method."""

import pytest

from uvl.training.run_files.titles import describe_method


@pytest.mark.parametrize(
    ("method", "details", "start", "name"),
    [
        ("scae", {"view_agreement": False, "neighbours": False}, None, "SCAE"),
        ("scae", {"view_agreement": True, "neighbours": False}, None, "SCAE + contrastive"),
        ("moco", {"backbone": "x", "neighbours": True}, None, "MoCo + neighbours (backbone x)"),
        ("infogan", {"kmeans": True}, None, "InfoGAN + K-means restarts"),
        ("gmm", {"deskew": False}, "patches", "GMM + neighbours"),
        ("gmm", {"deskew": True}, "kmeans", "GMM + deskewing"),
        ("neighbour-contrast", {"neighbours": True}, None, "Neighbour contrast"),
        ("twins", {"wide": True}, None, "twins (wide)"),
    ],
)
def test_additions_are_named(method, details, start, name):
    results = {"method": method, "method_details": details, "clusterer": "headline"}
    assert describe_method(results | {"evaluations": {"headline": {"start": start}}}) == name
