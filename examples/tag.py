"""Gives each file of an index the labels that fit it, from a list of your own.

python tag.py all.npy LABEL...

It prints a line for each file that has a label: the path, and the labels with tabs between them.
"""

import sys

import numpy as np
import percepta

# A label must beat these too, or a file that fits none would get the least bad one.
OTHERS = ["something else", "an object", "a scene", "a pattern", "a person", "a document"]
# Among all the labels, one must have this share of the probability at some moment of the file.
LEAST_SHARE = 0.5

path, *labels = sys.argv[1:]
encoder = percepta.Index(path).encoder
vectors, inputs = percepta.load(path)
names = list(dict.fromkeys(labels + OTHERS))
texts = [percepta.Text(f"a photo of {name}") for name in names]
of_names = np.concatenate([encoder.encode(text, pool=True, prompt="query") for text in texts])
of_names = of_names[:, : vectors.shape[1]]  # The index may have been made with --dimensions.

cosines = vectors @ of_names.T
cosines /= np.outer(np.linalg.norm(vectors, axis=1), np.linalg.norm(of_names, axis=1))
shares = np.exp(100 * (cosines - cosines.max(axis=1, keepdims=True)))  # 100 is CLIP's scale.
shares /= shares.sum(axis=1, keepdims=True)

tags: dict[str, dict[str, None]] = {}
for row, column in np.argwhere(shares >= LEAST_SHARE):
    if names[column] in labels:
        tags.setdefault(inputs[row], {})[names[column]] = None
for name, found in tags.items():
    print(name, *found, sep="\t")
