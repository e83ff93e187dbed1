"""A training command that needs only NumPy and Arrow, and records what it receives.

python train_script.py TRAIN VALIDATION OUTPUT SEED [RECORD_DIRECTORY]
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from pyarrow.parquet import ParquetFile

train_path, validation_path, output_path, seed, *record_directory = sys.argv[1:]
train = ParquetFile(train_path).read(use_threads=False).to_pydict()
validation = ParquetFile(validation_path).read(use_threads=False).to_pydict()
for directory in record_directory:
    record = {"train": train, "validation": validation, "seed": int(seed)}
    Path(directory, f"{os.getpid()}.json").write_text(json.dumps(record))
inputs = np.array([train[name] for name in validation]).T
labels = np.array(train["label"], bool)
direction = inputs[labels].mean(axis=0) - inputs[~labels].mean(axis=0)
scores = np.array(list(validation.values())).T @ direction
np.savetxt(output_path, scores, header="score", comments="")
