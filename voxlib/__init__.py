"""Emotion recognition across speakers, and speaker verification under vocal effort."""

import voxlib.cache.code  # noqa: F401 (records the state of the source before any of it is loaded)
lazy from voxlib.audio.reading import load_audio
lazy from voxlib.corpora.loading import load_corpus
lazy from voxlib.errors import AudioWarning, InputError
lazy from voxlib.features.cepstra import mfcc
lazy from voxlib.features.cog import cog_ratio
lazy from voxlib.features.pitch.yin import yin
lazy from voxlib.features.prosody import prosodic_features
lazy from voxlib.inference.feature_tables import feature_table
lazy from voxlib.inference.labelling import label_recordings
lazy from voxlib.inference.training import train_labeller
lazy from voxlib.metrics.detection import eer
lazy from voxlib.models.hmm import GaussianHMM
lazy from voxlib.models.mixture import GaussianMixture
lazy from voxlib.models.pipeline import HMMClassifier, SpeakerWarper
lazy from voxlib.results.export import write_features
lazy from voxlib.serialization.archive import load_model, save_model
lazy from voxlib.systems.network_verifier import pretrained_verifier
lazy from voxlib.warping import warp, zscore

__version__ = "0.2.0"
__all__ = [
    "AudioWarning",
    "GaussianHMM",
    "GaussianMixture",
    "HMMClassifier",
    "InputError",
    "SpeakerWarper",
    "cog_ratio",
    "eer",
    "feature_table",
    "label_recordings",
    "load_audio",
    "load_corpus",
    "load_model",
    "mfcc",
    "pretrained_verifier",
    "prosodic_features",
    "save_model",
    "train_labeller",
    "warp",
    "write_features",
    "yin",
    "zscore",
]
