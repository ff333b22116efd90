"""Finds photos that are nearly the same, by the angle between their DINOv2 vectors.

python duplicates.py PICTURE...
"""

import sys

import numpy as np
import percepta

paths = sys.argv[1:]
vectors = np.concatenate(percepta.Encoder("facebook/dinov2-small", pool=True).encode(paths))
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
cosines = np.triu(vectors @ vectors.T, 1)
for first, second in np.argwhere(cosines > 0.9):
    print(f"{cosines[first, second]:.3f}", paths[first], paths[second], sep="\t")
