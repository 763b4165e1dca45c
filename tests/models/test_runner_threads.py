import subprocess
import sys

# A fresh process, since only its first inference can deadlock.
TOGETHER = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from retinakit.models.card import BUNDLED, Card
from retinakit.models.runner import Runner

graph = Card.read(BUNDLED).graphs["encoder"]
run, start = Runner(BUNDLED, graph, concurrent=True), threading.Barrier(4)
pixels = np.zeros((graph.preprocessing.size,) * 2 + (3,), np.float32)

def infer(_):
    start.wait()
    return run(pixels).logits.tobytes()

print(len(set(ThreadPoolExecutor(4).map(infer, range(4)))))
"""


def test_threads_that_start_together_all_get_the_same_answer():
    printed = subprocess.check_output([sys.executable, "-c", TOGETHER], text=True, timeout=120)
    assert printed.strip() == "1"
