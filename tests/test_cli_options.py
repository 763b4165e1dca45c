import inspect

import pytest

import retinakit
from retinakit.cli import app

PASSING_ON = [
    x.callback
    for x in app.registered_commands
    if "context" in inspect.signature(x.callback).parameters
]


@pytest.mark.parametrize("command", PASSING_ON, ids=lambda command: command.__name__)
def test_every_option_is_an_argument_of_the_python_function(command):
    options = set(inspect.signature(command).parameters) - {"context"}
    assert options <= set(inspect.signature(getattr(retinakit, command.__name__)).parameters)
