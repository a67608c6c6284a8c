"""Writes the HDF5 files beside it with h5py, as ONE's scripts do. Run it in this folder."""

import h5py
import numpy as np

x = np.array([[1.5, -2, 3]], np.float32)
mask = np.array([True, False, True])
count = np.int64(7)


with h5py.File("typed.h5", "w") as file:
    for sample, first in enumerate([x, (2 * x).astype(">f4")]):
        for position, tensor in enumerate([first, mask, count]):
            file[f"value/{sample}/{position}"] = tensor

with h5py.File("raw.h5", "w") as file:
    for position, tensor in enumerate([x, mask, count]):
        file[f"value/0/{position}"] = np.frombuffer(tensor.tobytes(), np.uint8)
    file["value"].attrs["rawData"] = "1"

with h5py.File("named.h5", "w") as file:
    file["00000-x"], file["00001-mask"], file["00002-count"] = x, mask, count

with h5py.File("linked.h5", "w") as file:
    file["value"] = h5py.ExternalLink("typed.h5", "value")
