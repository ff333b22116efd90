"""Searches stored vectors through FAISS, which need not read them all for each query.

python faiss_index.py MODEL all.npy TEXT
"""

import sys

import faiss
import percepta

model, stored, text = sys.argv[1:]
vectors, inputs = percepta.load(stored)
faiss.normalize_L2(vectors)  # So that the inner product is the cosine.
index = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
index.add(vectors)  # Keep it with faiss.write_index, and add to it later.
index.hnsw.efSearch = 256  # Texts lie far from pictures, so the usual 16 misses some.

query = percepta.Encoder(model, pool=True, normalize=True).encode(percepta.Text(text))
cosines, rows = index.search(query, min(10, len(inputs)))
for cosine, row in zip(cosines[0], rows[0], strict=True):
    print(f"{cosine:7.4f}  {inputs[row]}")
