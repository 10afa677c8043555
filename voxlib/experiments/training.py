"""Training an emotion model or a speaker model on a whole corpus. Explained in notebook 09."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd

from voxlib.audio.channel import GSM_RATE
from voxlib.cache.calls import remembered
from voxlib.corpora import synthetic
from voxlib.errors import InputError
from voxlib.experiments.emotion import train_classifier
from voxlib.experiments.emotion_tasks import list_emotions, prepare_task
from voxlib.experiments.screening import common_rate, hash_clips
from voxlib.experiments.speech_sets import Channel, verification_rows
from voxlib.experiments.utterances import learnable_rows
from voxlib.features.pitch import PitchTracker
from voxlib.features.prosody import extract_speech_prosody
from voxlib.models.classifiers import PerClassScorer, hmm_classifier
from voxlib.parallel import call_single_threaded
from voxlib.systems.emotion_model import EmotionModel
from voxlib.systems.live_warping import Reference
from voxlib.systems.robust import robust_system
from voxlib.systems.speaker_model import TELEPHONE_MFCC_SETTINGS, SpeakerModel, build_front_end
from voxlib.systems.supervector import supervector_system
from voxlib.systems.verifier import System
from voxlib.warping import normalise_speakers, warp

MIN_BACKGROUND_SPEAKERS = 4


def train_emotion_model(
    corpus: pd.DataFrame,
    *,
    emotions: Sequence[str] = (),
    sr: int = 16000,
    n_states: int = 4,
    n_mixtures: int = 4,
    sequence_length: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    **pitch_settings: float,
) -> EmotionModel:
    """Train Sethu et al.'s HMMs on warped prosody, for recordings or streams of unseen speakers.

    Parameters
    ----------
    corpus : DataFrame
        From `load_corpus`, with the columns `speaker` and `emotion`.
    emotions : sequence of str
        The classes; by default all of the corpus's.
    sr : int
        Upper limit in Hz of the model's sample rate, which is the lowest rate that it accepts.
    n_states, n_mixtures : int
        States in each HMM, and Gaussian components in each state.
    sequence_length : int
        Voiced frames in each sequence.
    seed : int
        Seed of the models' initialisation.
    n_jobs : int
        Worker count; -1 is one for each core.
    **pitch_settings
        Passed to `PitchTracker`.

    Returns
    -------
    EmotionModel

    Examples
    --------
    >>> import voxlib
    >>> corpus = voxlib.load_corpus("synthetic").query("speaker <= 's03'").dropna(subset="effort")
    >>> model = train_emotion_model(corpus, n_states=2, n_mixtures=1, n_jobs=1)
    >>> y, sr = voxlib.load_audio(corpus["path"].iloc[0])
    >>> sorted(model.over_time(y, sr=sr).columns)
    ['anger', 'neutral']
    """
    rows, _ = learnable_rows(corpus, emotions, n_jobs)
    emotions, sr = list(emotions) or list_emotions(rows), common_rate(rows, at_most=sr)
    # Store the defaults too, so that changing a default does not change a saved model.
    settings = inspect.signature(PitchTracker).bind(sr=sr, **pitch_settings)
    settings.apply_defaults()
    del settings.arguments["sr"]
    features = partial(extract_speech_prosody, **settings.arguments)
    rows, clips = prepare_task(rows, emotions, features, sequence_length, sr=sr, n_jobs=n_jobs)
    speakers, labels = rows["speaker"], rows["emotion"]
    warped = normalise_speakers(clips, speakers, warp)
    classifier = hmm_classifier(n_states, n_mixtures, seed=seed)
    scorer = train_classifier(warped, labels, emotions, classifier, sequence_length)
    reference = Reference.fit(clips, speakers, labels, seed=seed)
    return EmotionModel(
        emotions,
        cast(PerClassScorer, scorer),
        reference,
        sr,
        dict(settings.arguments),
        sequence_length,
        corpus.attrs.get("name", "unnamed"),
    )


def train_speaker_model(
    background: pd.DataFrame,
    *,
    exclude: pd.DataFrame | None = None,
    codec: str = "gsm",
    seed: int = 0,
    n_jobs: int = -1,
) -> SpeakerModel:
    """Train a speaker verifier, notebook 08's `robust`, on the telephone band.

    Parameters
    ----------
    background : DataFrame
        The training corpus, from `load_corpus`, with at least four speakers.
    exclude : DataFrame, optional
        Background speakers who have a recording in this corpus are excluded from training.
    codec : {"gsm", "none"}
        Applied to all audio, in training and in use.
    seed : int
        Seed of the UBMs' initialisation and of the augmentations.
    n_jobs : int
        Worker count; -1 is one for each core.

    Returns
    -------
    SpeakerModel
        A `Verifier` with no speakers enrolled. Its scores are uncalibrated until it is
        `recalibrated` on your own speakers, and always if `background` is synthetic.

    Examples
    --------
    >>> model = train_speaker_model(voxlib.load_corpus("cremad"))  # doctest: +SKIP
    >>> model.enrol("ana", [voxlib.load_audio("ana.wav")])  # doctest: +SKIP
    """
    rows, _ = verification_rows(background, n_jobs=n_jobs)
    if exclude is not None:
        is_excluded = rows["digest"].isin(hash_clips(exclude, n_jobs))
        rows = rows[~rows["speaker"].isin(rows["speaker"][is_excluded])]
    if (count := rows["speaker"].nunique()) < MIN_BACKGROUND_SPEAKERS:
        raise InputError(
            f"The background needs at least four speakers besides those compared, and has {count}. "
            "Use a larger one, such as cremad."
        )
    if not (rows["effort"] == "normal").any():
        rows = rows.assign(effort=rows["effort"].replace("other", "normal"))
    is_synthetic = rows["path"].map(synthetic.is_synthetic).any()
    system = replace(
        (supervector_system if is_synthetic else robust_system)(seed=seed),
        features=build_front_end(codec),
    )
    channel = Channel(common_rate(rows), "none", seed, n_jobs)  # the front end applies the codec
    train = partial(_train_scorer, channel, rows, system)
    scorer = remembered(channel.make_cache_key(_train_scorer, rows, system), train)
    name = background.attrs.get("name", "unnamed")
    return SpeakerModel(scorer, GSM_RATE, codec, dict(TELEPHONE_MFCC_SETTINGS), name)


def _train_scorer(channel: Channel, rows: pd.DataFrame, system: System) -> Any:
    speech = channel.extract_augmented_speech(rows, system.features, system.copies)
    if (count := speech.rows["speaker"].nunique()) < MIN_BACKGROUND_SPEAKERS:
        raise InputError(
            f"The background needs speech from at least four speakers, and has it from {count}. "
            "Tones, hum, noise and music do not count. Use another, such as cremad."
        )
    return call_single_threaded(system.train, speech)
