"""Joining speech segments, and the embeddings of the joined speech."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.features.speaker_network import speaker_vector
from voxlib.features.speaker_network.embeddings import extract_speaker_embeddings
from voxlib.features.vad.segments import join_segments


@given(st.sets(st.integers(0, 110), max_size=12), st.integers(1, 100))
def test_chunks_are_equal_in_size_and_contain_every_sample_once(boundaries, max_samples):
    y = np.arange(100)
    segments = np.array(sorted(boundaries)[: len(boundaries) // 2 * 2], int).reshape(-1, 2)
    expected = [sample for start, end in segments for sample in y[start:end]]
    chunks = list(join_segments(y, segments / 10, sr=10, max_samples=max_samples))
    assert [sample for chunk in chunks for sample in chunk] == expected
    assert len(chunks) == np.ceil(len(expected) / max_samples)
    assert all(len(expected) // len(chunks) <= len(chunk) <= max_samples for chunk in chunks)


@pytest.mark.parametrize("sr", [8000, 16000])
def test_shared_filter_banks_give_the_embedding_of_speaker_vector(campplus, small_corpus, sr):
    y, _ = voxlib.load_audio(small_corpus["path"][0], sr=sr)
    expected = extract_speaker_embeddings(y, sr=sr, network=lambda y, sr: speaker_vector(y, sr=sr))
    assert expected.shape == (1, 195)
    np.testing.assert_array_equal(extract_speaker_embeddings(y, sr=sr), expected)
