import numpy as np
import pytest

from imgcomp import OptionError, learn
from imgcomp.learn.kohonen import kohonen_pull
from imgcomp.learn.lloyd import lloyd_step
from imgcomp.learn.nearest import assign
from imgcomp.learn.products import pad_columns, product
from imgcomp.learn.sanger import apply_sanger, new_layer

LEARNERS = {
    "pca": lambda x, **more: learn.pca(x, 2, **more),
    "gha": lambda x, **more: learn.gha(x, 2, epochs=3, **more),
    "kmeans": lambda x, **more: learn.kmeans(x, 6, **more),
    "som": lambda x, **more: learn.som(x, (2, 3), **more),
    "autoencoder": lambda x, **more: learn.autoencoder(x, 2, epochs=1, **more).encoder.linear.T,
}


@pytest.fixture
def cloud(random):
    rotation = np.linalg.qr(random.standard_normal((11, 11)))[0]
    return random.standard_normal((9000, 11)) * 0.7 ** np.arange(11) @ rotation


def distances(x, centres):
    return ((x[:, None] - centres) ** 2).sum(axis=2)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 300, 20), (13, 5, 33)])
def test_product_matches_numpy(random, shape):
    left, right = random.random(shape[:2], np.float32), random.random(shape[1:], np.float32)
    for operand in (left, np.asfortranarray(left)):
        assert np.allclose(product(operand, pad_columns(right))[:, : shape[2]], left @ right)


def test_pca_finds_the_eigenvectors_far_from_the_origin(cloud):
    eigenvectors = np.linalg.eigh(np.cov(cloud.T))[1].T[::-1]
    assert np.allclose(abs(learn.pca(cloud + 1e7, 11) @ eigenvectors.T), np.eye(11), atol=1e-3)


def test_one_gha_step_is_sangers_rule(random):
    x, weights = random.standard_normal((32, 9)), random.standard_normal((3, 9)) / 3
    layer = new_layer(weights, 32)
    apply_sanger(layer, pad_columns(x), np.arange(32)[None], np.array([0.01]))
    y = x @ weights.T
    for j in range(3):
        change = sum(y[n, j] * (x[n] - y[n, : j + 1] @ weights[: j + 1]) for n in range(32))
        expected = weights[j] + 0.01 / (y[:, j] ** 2).sum() * change
        assert np.allclose(layer.weights[j, :9], expected, atol=1e-6)


def test_gha_converges_to_the_principal_axes(cloud):
    assert abs((learn.gha(cloud + 50, 8) * learn.pca(cloud, 8)).sum(axis=1)).min() > 0.995


def test_assignment_matches_numpy(cloud):
    points = pad_columns(cloud)
    found, plain = assign(points, points[:21], 2), distances(cloud, cloud[:21])
    assert np.mean(found.labels == plain.argmin(axis=1)) > 0.999
    assert np.allclose(found.errors, plain.min(axis=1), atol=1e-4)
    assert np.allclose(found.sums[5], points[found.labels == 5].sum(axis=0), atol=1e-2)


@pytest.mark.parametrize("dimensions", [1, 2, 20])
def test_no_centre_that_could_win_is_skipped_for_its_length(random, dimensions):
    x = random.standard_normal((3000, dimensions)) * np.exp(random.uniform(-3, 3, (3000, 1)))
    points = pad_columns(x)
    found, plain = assign(points, points[:100], 1), distances(x, x[:100])
    slack = 1e-5 * (x**2).sum(axis=1) + 1e-7
    assert np.all(plain[np.arange(len(x)), found.labels] <= plain.min(axis=1) + slack)


def test_kmeans_finds_separate_clusters(random):
    centres = random.uniform(-100, 100, (12, 5))
    x = centres[random.integers(12, size=4000)] + random.standard_normal((4000, 5))
    assert distances(centres, learn.kmeans(x, 12, seed=3)).min(axis=1).max() < 0.1


def test_an_empty_cluster_moves_to_the_worst_served_point():
    points = pad_columns(np.array([[0.0], [1], [9]]))
    assert lloyd_step(points, pad_columns(np.array([[0.0], [500]])), 1)[1, 0] == 9


def test_the_som_update_is_kohonens_rule(cloud):
    x, weights = cloud[:200], cloud[200:212]
    cells = np.argwhere(np.ones((3, 4)))
    reach = np.exp(-distances(cells, cells) / (2 * 1.3**2))[distances(x, weights).argmin(axis=1)]
    plain = reach.T @ x / reach.sum(axis=0)[:, None] - weights
    pull = kohonen_pull(pad_columns(x), pad_columns(weights), (3, 4), 1.3, 1)
    assert np.allclose(pull[:, :11], plain, atol=1e-4)


def test_a_som_keeps_neighbours_together(random):
    x = random.random((5000, 2)) * [3, 2]
    nearest = distances(x, learn.som(x, (6, 9))).argsort(axis=1)[:, :2]
    cells = np.argwhere(np.ones((6, 9)))
    assert np.mean(abs(cells[nearest[:, 0]] - cells[nearest[:, 1]]).max(axis=1) <= 1) > 0.99


@pytest.mark.parametrize("share", [0.3, 0.9, 0.999])
def test_a_fraction_keeps_that_share_of_the_variance(cloud, share):
    axes = learn.pca(cloud, share)
    kept = (cloud @ axes.T).var(axis=0) / cloud.var(axis=0).sum()
    assert kept[:-1].sum() < share <= kept.sum()
    assert learn.gha(cloud, share, epochs=1).shape == axes.shape
    assert learn.autoencoder(cloud, share, epochs=1).decoder.linear.shape == axes.shape


@pytest.mark.parametrize("components", [0, 0.0, 1.0, 2.5, 12, -0.5, np.nan, "3", True])
def test_other_components_are_an_option_error(cloud, components):
    with pytest.raises(OptionError):
        learn.pca(cloud, components)


@pytest.mark.parametrize("name", ["gha", "kmeans", "som", "autoencoder"])
def test_a_curve_falls_and_changes_nothing(name, cloud):
    curve, x = [], 100 * abs(cloud)
    assert np.array_equal(LEARNERS[name](x, curve=curve), LEARNERS[name](x))
    assert len(curve) > 5 and 0.1 * x.var(axis=0).mean() < curve[-1] < curve[0]


def test_an_autoencoder_beats_pca_on_a_bent_line(random):
    t = random.standard_normal(4000)
    x = np.column_stack([2 * t, abs(t), np.maximum(t, 0)])
    axis = np.linalg.svd(x, full_matrices=False)[2][:1]
    error = ((learn.autoencoder(x, 1).reconstruct(x) - x) ** 2).mean()
    assert error < 0.05 * ((x @ axis.T @ axis - x) ** 2).mean()


@pytest.mark.parametrize("name", LEARNERS)
def test_results_do_not_depend_on_threads(name, cloud):
    assert np.array_equal(LEARNERS[name](cloud, threads=1), LEARNERS[name](cloud, threads=3))


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    "x", [np.zeros((50, 3)), [[1, 2, 3]], np.eye(3, dtype=np.uint8).repeat(9, 0)]
)
def test_flat_repeated_and_scarce_rows_work(name, x):
    found = LEARNERS[name](x)
    assert found.shape[1] == 3 and np.isfinite(found).all()


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("x", [[], [1, 2], [[1, 2], [3]], [["a", "b"]], [[0, np.nan], [1, 2]]])
def test_bad_input_is_an_option_error(name, x):
    with pytest.raises(OptionError):
        LEARNERS[name](x)
