"""voxlib's features, as a librosa user would write them."""

import librosa
import numpy as np


def track_pitch(y: np.ndarray, sr: int) -> np.ndarray:
    """YIN in 40 ms frames every 10 ms. It makes no voicing decision."""
    frame_options = {"frame_length": sr // 25, "hop_length": sr // 100, "center": False}
    return librosa.yin(y, sr=sr, fmin=60, fmax=600, **frame_options)


def extract_prosody(y: np.ndarray, sr: int) -> np.ndarray:
    """Pitch, energy, zero crossings and slope. Each frame's DC offset is removed first."""
    frame_length = sr // 25
    overlapping_frames = librosa.util.frame(
        y, frame_length=frame_length, hop_length=sr // 100, axis=0
    )
    window = np.hanning(frame_length).astype(y.dtype)
    centred = (overlapping_frames - (overlapping_frames @ window / window.sum())[:, None]).ravel()
    frame_options = {"hop_length": frame_length, "center": False}
    power = np.abs(librosa.stft(centred, n_fft=frame_length, window="boxcar", **frame_options)) ** 2
    frequencies = librosa.fft_frequencies(sr=sr, n_fft=frame_length)
    low_band_power, high_band_power = (
        power[frequencies < 1000].sum(axis=0),
        power[(frequencies >= 2000) & (frequencies < 11000)].sum(axis=0),
    )
    rms = librosa.feature.rms(y=centred, frame_length=frame_length, **frame_options)[0]
    zcr = librosa.feature.zero_crossing_rate(centred, frame_length=frame_length, **frame_options)[0]
    energy, slope = (
        librosa.amplitude_to_db(rms, top_db=None),
        librosa.power_to_db(low_band_power / (high_band_power + 1e-12), top_db=None),
    )
    return np.column_stack([track_pitch(y, sr), energy, zcr, slope])


def extract_mfcc(y: np.ndarray, sr: int) -> np.ndarray:
    """15 MFCCs with deltas and double deltas."""
    frame_length = sr // 40
    n_fft = 1 << frame_length.bit_length()
    mel = librosa.feature.melspectrogram(
        y=np.pad(y, (n_fft - frame_length) // 2),  # librosa centres the window in the transform
        sr=sr,
        n_fft=n_fft,
        win_length=frame_length,
        hop_length=sr // 100,
        window=np.hamming(frame_length),
        center=False,
        n_mels=26,
        htk=True,
        norm=None,
    )
    static = librosa.feature.mfcc(S=librosa.power_to_db(mel, amin=1e-12, top_db=None), n_mfcc=16)[
        1:
    ]
    delta = librosa.feature.delta(static, width=5, mode="nearest")
    return np.vstack([static, delta, librosa.feature.delta(delta, width=5, mode="nearest")]).T
