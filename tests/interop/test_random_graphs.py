"""Seeded random graphs keep ONNX Runtime's values in every setting. `./dev fuzz graphs` tries many more."""

from fuzz_graphs import fuzz

SEEDS = range(100)


def test_random_graphs_keep_their_values(tmp_path):
    for setting, counts in fuzz(SEEDS, tmp_path).items():
        assert not counts["failed"], setting
        assert counts["right"] > len(SEEDS) / 2, f"{setting} refuses most graphs"
