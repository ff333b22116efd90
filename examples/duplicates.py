"""Finds photos that are nearly the same, by the angle between their DINOv2 vectors.

python duplicates.py PICTURE...
"""

import sys

import numpy as np
import percepta

encoder = percepta.Encoder("facebook/dinov2-small", pool=True, normalize=True)
given = list(dict.fromkeys(sys.argv[1:]))
paths, vectors = [], []
for path, result in zip(given, encoder.encode_each(given), strict=True):
    if isinstance(result, Exception):
        print(f"skipped: {result}", file=sys.stderr)
    elif result.layout.frames:  # A clip has a vector for each frame, and is no copy of a photo.
        print(f"skipped: {path}: this is a clip", file=sys.stderr)
    else:
        paths.append(path)
        vectors.append(result[0])

if vectors:
    matrix = np.stack(vectors)
    cosines = np.triu(matrix @ matrix.T, 1)
    for first, second in np.argwhere(cosines > 0.9):
        print(f"{cosines[first, second]:.3f}", paths[first], paths[second], sep="\t")
