import gc

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """PyTorch's imports make a million objects, which every full collection would visit, in each forked rank too."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
