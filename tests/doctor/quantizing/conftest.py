import numpy as np
import pytest

CLASSIFIER = """(float[1,3,8,8] x) => (float[1,4] y) {
    a = Conv<pads=[1,1,1,1]>(x, stem, stem_bias) h = HardSwish(a)
    d = Conv<group=8, pads=[1,1,1,1]>(h, depthwise) r = Relu(d)
    p = Conv(r, pointwise) s = Relu(p) m = GlobalAveragePool(s) f = Flatten(m)
    z = Gemm(f, head, head_bias) y = Softmax(z)
}"""
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200], [180, 180, 40]])


def _frames(count, seed):
    """Noise round one of four colours."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    noise = random.normal(0, 50, (count, 8, 8, 3)) + random.normal(0, 35, (count, 1, 1, 3))
    return (COLOURS[labels, None, None] + noise).clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="session")
def frames():
    return _frames


@pytest.fixture(scope="session")
def pictures():
    pixels, labels = _frames(150, 0)
    return (pixels.transpose(0, 3, 1, 2) / np.float32(255)), labels


@pytest.fixture(scope="session")
def classifier(make_model, pictures):
    """Its head is fitted to the colours. One channel of its stem is 300 times the others."""
    from doctor.verification.reference.dataflow import with_outputs
    from doctor.verification.reference.runtime import Session

    random = np.random.default_rng(1)
    gains = np.array([300, 1, 1, 1, 1, 1, 1, 1], np.float32)
    stem = np.abs(random.standard_normal((8, 3, 3, 3), np.float32)) / 3
    stem *= (random.random((8, 3, 1, 1)) < 0.5) | np.eye(8, 3, dtype=bool)[..., None, None]
    weights = {
        "stem": stem * gains[:, None, None, None],
        "stem_bias": np.zeros(8, np.float32),
        "depthwise": random.random((8, 1, 3, 3), np.float32) / gains[:, None, None, None],
        "pointwise": random.standard_normal((48, 8, 1, 1), np.float32),
    }
    draft = make_model(CLASSIFIER, **weights, head=(48, 4), head_bias=(4,))
    session, (x, labels) = Session(with_outputs(draft, ["f"])), pictures
    features = np.array([[*session.run({"x": each[None]})[0][0], 1] for each in x])
    damped = features.T @ features + 100 * np.eye(49)
    fit = np.linalg.solve(damped, features.T @ (8 * np.eye(4)[labels])).astype(np.float32)
    return make_model(CLASSIFIER, **weights, head=fit[:-1], head_bias=fit[-1])


@pytest.fixture(scope="session")
def hopeless(make_model):
    """Its one large layer takes small differences of large inputs."""
    text = """(float[1,16] x) => (float[1,3] y) {
        differences = MatMul(x, w) t = Tanh(differences) y = MatMul(t, v)
    }"""
    random = np.random.default_rng(0)
    w = random.standard_normal((16, 40), np.float32)
    x = random.normal(0, 0.2, (60, 16)) + random.normal(0, 500, (60, 1))
    return make_model(text, w=w - w.mean(0), v=(40, 3)), x.astype(np.float32)
