import importlib
import os

import pytest

import tiletune


def gpu_library(name, has_gpu):
    try:
        library = importlib.import_module(name)
        if has_gpu(library):
            return library
    except (ImportError, RuntimeError):
        pass
    (pytest.fail if os.environ.get("TILETUNE_REQUIRE_GPU") == "1" else pytest.skip)(f"needs {name} and a GPU")


@pytest.fixture(scope="session")
def torch():
    return gpu_library("torch", lambda torch: torch.cuda.is_available())


@pytest.fixture(scope="session")
def cupy():
    return gpu_library("cupy", lambda cupy: cupy.cuda.runtime.getDeviceCount() > 0)


@pytest.fixture(scope="session", autouse=True)
def scratch_database(tmp_path_factory):
    os.environ["TILETUNE_DB"] = str(tmp_path_factory.mktemp("tiletune") / "tuning.db")
    tiletune.set_default_tuner(None)
