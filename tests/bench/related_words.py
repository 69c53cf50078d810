"""Writes related_words.txt and word_vectors.npz from an embedding model's own vocabulary. It reads no routing set."""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import Stemmer
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from skillapp.discovery.search import tokenizer as text
from skillapp.discovery.search.embedders import OnnxEmbedder, unit

MOST_RELATED = 5
LEAST_COSINE = 0.6
DIMENSIONS = 128
BATCH = 256


def words_by_stem(model):
    vocabulary = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).get_vocab()
    stemmer, grouped = Stemmer.Stemmer("english"), defaultdict(list)
    for word in sorted(vocabulary):
        if re.fullmatch("[a-z]{3,}", word) and text.words(word):
            grouped[stemmer.stemWord(word)].append(word)
    return dict(sorted(grouped.items()))


def stem_vectors(model, grouped):
    embedder, words = OnnxEmbedder(model), [word for group in grouped.values() for word in group]
    vectors = np.vstack([embedder.embed(words[start : start + BATCH]) for start in range(0, len(words), BATCH)])
    starts = np.cumsum([0, *map(len, grouped.values())])[:-1]
    return unit(np.add.reduceat(vectors, starts))


def lines(stems, vectors):
    for start in range(0, len(stems), BATCH):
        for place, cosines in enumerate(vectors[start : start + BATCH] @ vectors.T, start):
            near = sorted(set(np.flatnonzero(cosines >= LEAST_COSINE)) - {place}, key=cosines.__getitem__, reverse=True)
            if near:
                yield " ".join(stems[each] for each in [place, *near[:MOST_RELATED]])


def reduced(vectors):
    """The main components of what sets the words apart, in a byte each."""
    centred = vectors - vectors.mean(axis=0)
    small = unit(centred @ np.linalg.svd(centred, full_matrices=False)[2][:DIMENSIONS].T)
    return np.rint(small * (127 / np.abs(small).max())).astype(np.int8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2")
    model = parser.parse_args().model
    grouped = words_by_stem(model)
    header = f"# A stem, then its nearest by {model} (Apache-2.0). Made by `python -m tests.bench.related_words`."
    vectors, stems = stem_vectors(model, grouped), np.array(list(grouped), np.bytes_)
    np.savez_compressed(Path(text.__file__).with_name("word_vectors.npz"), stems=stems, vectors=reduced(vectors))
    found = lines(list(grouped), vectors)
    Path(text.__file__).with_name("related_words.txt").write_text("\n".join([header, *found, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
