import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def small_rgb(example_photo):
    return np.asarray(Image.open(example_photo).resize((240, 240)).crop((0, 12, 240, 228)))
