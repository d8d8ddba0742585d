# From HDF5 to a figure.
import pickle
import subprocess
import zipfile
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.ticker import FuncFormatter

field = np.outer(np.arange(30.0), np.ones(20))
with h5py.File("field.h5", "w") as file:
    file.create_dataset("u", data=field[::-1], compression="gzip").attrs["step"] = np.int32(4)
with h5py.File("field.h5") as file:
    rows = np.zeros((2, 20))
    file["u"].read_direct(rows, np.s_[:2])
    print(list(file), file["u"].attrs["step"] + 1, rows[:, 0], (field + file["u"]).max(), np.mean(file["u"]))

# The program's own files serve Python's packages.
with open("field.pickle", "wb") as file:
    pickle.dump(np.ones(100_000), file, protocol=5)
with open("field.zip", "w+b") as file:
    with zipfile.ZipFile(file, "w") as archive:
        archive.write("field.pickle")
    print(pickle.loads(zipfile.ZipFile(file).read("field.pickle")).sum())
with open("other.h5", "w+b") as file, h5py.File(file, "w") as inner:
    inner["u"] = field
    print(inner["u"][3, 3])
with open("log.txt", "w") as file:
    file.write("before\n")
    file.flush()
    subprocess.run(["echo", "after"], stdout=file, check=True)
print(Path("log.txt").read_text())
heights = {"a": 1, "b": 2}
print([bar.get_height() for bar in plt.bar(heights.keys(), heights.values())])

figure, (left, right) = plt.subplots(1, 2)
image = left.imshow(field)
right.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0f} s"))
right.plot([0, 2], field[:2, 0])


def advance(frame):
    field[:] += 1
    image.set_data(field)


FuncAnimation(figure, advance, frames=2, init_func=lambda: None).save("field.gif", writer="pillow", dpi=30)
print(Path("field.gif").read_bytes()[:3], image.get_array().min(), right.get_xticklabels()[-1].get_text())
