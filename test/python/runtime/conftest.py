import os

import pytest
import trained_models as models
from ranks import Ranks
from shardwise.torch.capture import capture


@pytest.fixture(scope="session", autouse=True)
def prepare_for_forking():
    # With more ranks than cores, gloo's polling thread would preempt the one that holds its lock, and spin.
    if hasattr(os, "SCHED_BATCH"):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # The first captures import hundreds of modules and fill PyTorch's caches, which the ranks then inherit.
    for build in (models.language, models.segmenter):
        capture(*models.make(build))


@pytest.fixture(scope="session")
def ranks():
    """`ranks(count)` gives that many ranks, which later tests use again unless this one fails."""
    pools = {}

    def get(count):
        if count not in pools or not pools[count].processes:
            pools[count] = Ranks(count)
        return pools[count]

    yield get
    for pool in pools.values():
        pool.close()
