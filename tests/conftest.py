import pytest
import torch
import toy
from hypothesis import settings

import auditor

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_weights():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def table():
    return toy.make_table()


@pytest.fixture(scope="session")
def folder(tmp_path_factory, table):
    """The toy world on disk. Its first audit fits it."""
    path = tmp_path_factory.mktemp("toy")
    toy.write_folder(path, table)
    return path


@pytest.fixture(scope="session")
def run(table, folder):
    images = toy.pixels(table)

    def audit(model, *tests, config=None, **options):
        config = config or toy.make_config(*tests)
        return auditor.audit(
            config, model=model, table=table, images=images, cache=folder / "models", **options
        )

    return audit
