"""Place images by t-SNE and group them by DBSCAN.

Both run on a bounded number of landmarks, and every other image follows its nearest one.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.extras import needs_extra

with needs_extra("analysis", "map"):
    from sklearn.cluster import DBSCAN
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.metrics import pairwise_distances_argmin_min
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

MOST_LANDMARKS = 1500
NO_GROUP = -1
_REMOTE_LANDMARKS = 300
_SMALLEST_GROUP = 5
_IMAGES_PER_STRAY = 4000  # among very many images, a few strays would bridge any gap
_PERPLEXITY = 30


class Arrangement(NamedTuple):
    groups: np.ndarray  # numbered from the largest down
    places: np.ndarray  # (images, 2), from 0 to 1
    landmarks: np.ndarray  # indices of images


def arrange(traits: np.ndarray, radius: float, seed: int, threads: int) -> Arrangement:
    """DBSCAN works on the traits themselves, since t-SNE opens gaps that are not there."""
    random, count = np.random.default_rng(seed), len(traits)
    with threadpool_limits(threads):
        landmarks = _landmarks(traits, random)
        nearest, distances = pairwise_distances_argmin_min(traits, traits[landmarks])
        nearest[landmarks] = np.arange(len(landmarks))
        is_near = distances <= radius
        is_near[landmarks] = True
        neighbours = max(min(_SMALLEST_GROUP, count // 4 + 1), count // _IMAGES_PER_STRAY)
        labels = DBSCAN(radius, min_samples=neighbours).fit_predict(
            traits[landmarks], sample_weight=np.bincount(nearest[is_near])
        )
        places = _embedded(traits[landmarks], random)
    groups = _by_size(np.where(is_near, labels[nearest], NO_GROUP))
    return Arrangement(groups, places[nearest], landmarks)


def _landmarks(traits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A uniform sample, then the images furthest from it, so that no rare kind is missed."""
    if len(traits) <= MOST_LANDMARKS:
        return np.arange(len(traits))
    chosen = random.permutation(len(traits))[: MOST_LANDMARKS - _REMOTE_LANDMARKS].tolist()
    squares = pairwise_distances_argmin_min(traits, traits[chosen])[1] ** 2
    squares[chosen] = -1
    for _ in range(_REMOTE_LANDMARKS):
        chosen.append(furthest := int(squares.argmax()))
        offsets = traits - traits[furthest]
        np.minimum(squares, np.einsum("ij,ij->i", offsets, offsets), out=squares)
        squares[furthest] = -1
    return np.sort(chosen)


def _embedded(traits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if len(traits) == 1:
        return np.full((1, 2), 0.5)
    distinct = traits + random.normal(0, 1e-3, traits.shape)  # t-SNE cannot start from one point
    places = TSNE(
        perplexity=min(_PERPLEXITY, max((len(traits) - 1) / 3, 1)),
        learning_rate=min(len(traits) / 2, 50),  # any faster, and a few points fly apart
        max_iter=750,
        random_state=int(random.integers(1 << 31)),
    ).fit_transform(distinct)
    places = PCA().fit_transform(places)  # the long way across
    places -= places.min(axis=0)
    return places / max(places.max(), 1e-9)


def _by_size(labels: np.ndarray) -> np.ndarray:
    ranks = np.argsort(np.argsort(-np.bincount(labels[labels != NO_GROUP]), kind="stable"))
    return np.append(ranks, NO_GROUP)[labels]
