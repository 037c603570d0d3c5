import json

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cells import CODECS, smooth_chunks
from praxis_vla.codecs import CODECS as AXIS
from praxis_vla.codecs import PAD
from praxis_vla.codecs.conformance import check_codec, random_sequences

chunks_within_one = arrays(np.float32, (2, 8, 2), elements=st.floats(-1, 1, width=32)).map(
    torch.tensor
)


def fitted(name, chunks=None, **settings):
    chunks = smooth_chunks(200) if chunks is None else chunks
    torch.manual_seed(0)
    codec = AXIS.load(name)(AXIS.parse({"name": name, **settings}).smoke(), *chunks.shape[1:])
    codec.fit(chunks)
    return codec.requires_grad_(False).eval()


BIN = fitted("bin")
# At this scale the coefficients need two-byte characters.
FAST = fitted(
    "fast", torch.cat([smooth_chunks(200), torch.ones(1, 8, 2), -torch.ones(1, 8, 2)]), scale=50
)


@pytest.mark.parametrize("name", CODECS)
def test_codecs_conform(name):
    check_codec(name)


@given(chunks_within_one)
def test_bin_is_numpys_digitize_and_loses_half_a_bin(chunks):
    tokens = BIN.encode(chunks)
    expected = np.digitize((chunks + 1).numpy(), np.linspace(0, 2, 257)[1:-1])
    np.testing.assert_array_equal(tokens, expected.reshape(2, -1))
    assert (BIN.decode(tokens) - chunks).abs().max() <= 1 / 256 + 1e-6


def test_bin_keeps_what_the_normalization_leaves_outside():
    wide = 4 * smooth_chunks(50)
    codec = fitted("bin", wide)
    assert (codec.decode(codec.encode(wide)) - wide).abs().max() <= 4 / 256


@given(chunks_within_one)
def test_fast_loses_only_the_rounding_of_its_coefficients(chunks):
    rounded = np.rint(scipy.fft.dct(chunks.double(), axis=1, norm="ortho") * 50) / 50
    expected = scipy.fft.idct(rounded, axis=1, norm="ortho")
    np.testing.assert_allclose(FAST.decode(tokens := FAST.encode(chunks)), expected, atol=1e-6)
    for position in range(tokens.shape[1]):  # The mask never forbids the truth.
        allowed, token = FAST.allowed(tokens[:, :position]), tokens[:, position]
        assert torch.where(token == PAD, ~allowed.any(1), allowed[range(2), token]).all()


def test_fast_always_decodes_under_its_mask_and_raises_without():
    assert FAST.splits.any()
    assert FAST.decode(random_sequences(FAST, 300)).shape == (300, 8, 2)
    tokens = FAST.encode(smooth_chunks(1))
    for malformed in (tokens[:, :-1], tokens.repeat(1, 2), tokens * 0 + 5000):
        with pytest.raises(ValueError, match=r"coefficients|vocabulary|utf-8"):
            FAST.decode(malformed)


def test_fast_reads_a_tokenizer_in_the_published_form(tmp_path):
    from tokenizers import ByteLevelBPETokenizer

    chunks = smooth_chunks(100) * 3
    coefficients = np.around(scipy.fft.dct(chunks.double(), axis=1, norm="ortho") * 10).astype(int)
    texts = ["".join(map(chr, row.flatten() + 354)) for row in coefficients]
    published = ByteLevelBPETokenizer()
    published.train_from_iterator(texts, vocab_size=400, show_progress=False)
    published.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "processor_config.json").write_text(json.dumps({"scale": 10, "min_token": -354}))
    codec = fitted("fast", pretrained=str(tmp_path))
    for text, row in zip(texts, codec.encode(chunks), strict=True):
        assert row[row != PAD].tolist() == published.encode(text).ids
    assert codec.decode(random_sequences(codec, 50)).isfinite().all()


def reach(codec, parameter):
    """Which latents (rows) depend on which rows of an input."""
    chunks = smooth_chunks(1)
    before, columns = codec.latents(chunks), []
    target = chunks[0] if parameter is None else getattr(codec, parameter)
    for row in range(len(target)):
        kept = target[row].clone()
        target[row] += torch.randn_like(kept)
        columns.append(((codec.latents(chunks) - before).abs() > 1e-6).any(-1)[0])
        target[row] = kept
    return torch.stack(columns, dim=1).int().tolist()


def test_each_encoder_sees_what_its_paper_says():
    assert reach(fitted("oat", tokens=3), "registers") == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert reach(fitted("boat", blocks=[1, 2]), "registers") == [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    assert reach(fitted("acodec", tokens=2), "queries") == [[1, 0], [0, 1]]
    assert reach(fitted("quest"), None) == [[1] * 4 + [0] * 4, [1] * 8]


def test_the_default_sizes_are_the_papers():
    found = {name: AXIS.parse(name).properties(32, 7) for name in CODECS}
    sizes = {name: (p.tokens, p.vocabulary, p.prefixes) for name, p in found.items() if p.total}
    assert sizes == {
        "bin": (224, 256, ()),
        "quest": (8, 1000, ()),
        "acodec": (16, 2048, ()),
        "oat": (8, 1000, (1, 2, 4)),
        "boat": (16, 1000, (1, 2, 4, 8)),
    }
