import numpy as np
import onnxruntime
import pytest
import torch
from scipy.special import softmax
from skimage.feature import fisher_vector
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from kinelens_export.events.fisher import LEAST_BLOCK_NORM, LEAST_PEAK, FisherEncoder, normalised_cells
from kinelens_export.graphs import to_onnx


def maps(seed, count):
    """Cells are noisy copies of a few patterns, after a ReLU."""
    chance, patterns = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(12, 96))
    cells = patterns[chance.integers(12, size=(count, 7, 7))] + chance.normal(0, 0.5, (count, 7, 7, 96))
    return torch.from_numpy(cells.clip(min=0)).float()


@pytest.fixture(scope="module")
def encoder():
    return FisherEncoder.fitted(maps(1, 40).split(1), seed=0)


@pytest.fixture(scope="module")
def exported(encoder):
    model = to_onnx(encoder, {"maps": maps(2, 2)}, ["vectors"], batched=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda batch: session.run(None, {"maps": batch.numpy()})[0]


def in_float64(encoder, one_map):
    """The paper's formulas, cell by cell."""
    cells, halves = one_map.double().numpy().reshape(49, -1), []
    for codebook, axis in zip(encoder.codebooks, (1, 0), strict=True):
        own = {name: value.double().numpy() for name, value in codebook.state_dict().items()}
        scaled = cells / np.abs(cells).max(axis, keepdims=True).clip(min=LEAST_PEAK)
        points = scaled @ own["whiten.weight"].T + own["whiten.bias"]
        z, priors = (points[:, None] - own["means"]) / np.sqrt(own["variances"]), own["priors"][:, None]
        q = softmax(np.log(priors.T) - (z**2 + np.log(own["variances"])).sum(2) / 2, axis=1)[:, :, None]
        blocks = np.hstack(
            [(q * z).mean(0) / np.sqrt(priors), (q * (z**2 - 1)).mean(0) / np.sqrt(2 * priors)]
        )
        blocks /= np.linalg.norm(blocks, axis=1, keepdims=True).clip(min=LEAST_BLOCK_NORM)
        rooted = (np.sign(blocks) * np.sqrt(np.abs(blocks))).ravel()
        halves.append(rooted / np.linalg.norm(rooted))
    return np.concatenate(halves) / np.sqrt(2)


def test_the_onnx_graph_matches_a_float64_reference(encoder, exported):
    batch = maps(3, 5)
    assert (encoder.shape.dimensions, encoder.shape.components) == (64, 49)
    np.testing.assert_allclose(exported(batch), [in_float64(encoder, one) for one in batch], atol=1e-4)


def test_the_gradients_match_scikit_image(encoder):
    codebook, mixture = encoder.codebooks[0], GaussianMixture(49, covariance_type="diag")
    mixture.weights_, mixture.means_ = codebook.priors.double().numpy(), codebook.means.double().numpy()
    mixture.covariances_ = codebook.variances.double().numpy()
    mixture.precisions_cholesky_ = mixture.covariances_**-0.5
    points = codebook.whiten(normalised_cells(maps(4, 1))[0])
    first, second = fisher_vector(points[0].double().numpy(), mixture)[49:].reshape(2, 49, 64)
    # Its second-order block has the opposite sign.
    np.testing.assert_allclose(codebook.gradients(points)[0], np.hstack([first, -second]), atol=1e-4)


def test_the_projection_is_a_whitening_pca(encoder):
    cells = normalised_cells(maps(1, 40))[1].flatten(0, 1)
    theirs = PCA(64, whiten=True, svd_solver="full").fit_transform(cells.double().numpy())
    np.testing.assert_allclose(encoder.codebooks[1].whiten(cells).abs(), np.abs(theirs), atol=1e-3)


@pytest.mark.parametrize("level", [0, 1e-30, 1, 1e30])
def test_a_blank_map_gives_a_finite_unit_vector(exported, level):
    assert np.linalg.norm(exported(torch.full((1, 7, 7, 96), float(level)))) == pytest.approx(1, abs=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_maps_that_are_all_alike_still_fit():
    blank = torch.zeros(3, 7, 7, 8)
    assert FisherEncoder.fitted(blank.split(1), seed=0)(maps(5, 1)[..., :8]).isfinite().all()
