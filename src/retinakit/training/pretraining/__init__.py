"""Self-supervised pretraining: five methods through the one training loop."""

import os

# Before version 1.6, importing Lightly asks its makers' server for the latest version.
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"
