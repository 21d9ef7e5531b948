import itertools
from contextlib import ExitStack

import pytest
from chat.architectures import SMOLLM2
from chat.scripted import write_scripted
from chat.tiny import Tiny
from dragoman import ChatModel


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A Llama with random weights, a token for each byte and the ChatML template."""
    tiny = Tiny("llama", {"max_position_embeddings": 65536})
    return tiny.write(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def tiny(tiny_folder):
    with ChatModel(tiny_folder) as model:
        yield model


@pytest.fixture(scope="session")
def smollm2():
    with ChatModel(SMOLLM2) as model:
        yield model


@pytest.fixture
def scripted(tmp_path):
    """Makes models that say given pieces; see `write_scripted`."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def load(scripts, **settings):
            folder = write_scripted(tmp_path / str(next(numbers)), scripts, **settings)
            return stack.enter_context(ChatModel(folder, precision="float32"))

        yield load
