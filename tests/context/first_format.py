"""How first_format.json.gz was made, with the release of commit 6f4905a. Never make it again."""

import gzip
import tempfile
from pathlib import Path

import numpy as np

import lowloss as ll

OPTIONS, FILE = ["a", "b", "c"], Path(__file__).with_name("first_format.json.gz")


def requests(count, seed):
    """Zone x is c's. Elsewhere, the sign of a sum of the vector's coordinates decides."""
    rng = np.random.default_rng(seed)
    for zone in rng.choice(["x", "y", "z"], count).tolist():
        vector = rng.choice([3.0, 5.0], 48)
        best = 2 if zone == "x" else int(vector[[0, 32, 1, 33, 2]].sum() > 20)
        yield {"zone": zone, "vector": vector}, best


if __name__ == "__main__":
    contexts, bests = zip(*requests(500, seed=0), strict=True)
    losses = 1.0 * (np.array(bests)[:, None] != np.arange(3))
    with tempfile.TemporaryDirectory() as folder:
        ll.fit_prior(ll.LossTable(losses, OPTIONS, context=contexts)).save(f"{folder}/prior.json")
        FILE.write_bytes(gzip.compress(Path(folder, "prior.json").read_bytes(), mtime=0))
