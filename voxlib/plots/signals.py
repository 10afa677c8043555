"""Plots of signals and frame-level features against time."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
lazy import librosa.display

from voxlib.features.pitch import Pitch
from voxlib.plots.style import BLUE, GREY, assign_colours, escape_legend_label, get_or_create_axes

PROSODY_LABELS = ("Pitch (Hz)", "Energy (dB)", "Zero crossings\n(per sample)", "Slope (dB)")


def waveform(y: np.ndarray, *, sr: int, ax: Axes | None = None) -> Axes:
    """Plot amplitude against time."""
    ax = get_or_create_axes(ax)
    ax.plot(np.arange(len(y)) / sr, y, color=GREY, linewidth=0.4)
    ax.set(xlabel="Time (s)", ylabel="Amplitude", xlim=(0, len(y) / sr))
    return ax


def spectrogram(y: np.ndarray, *, sr: int, ax: Axes | None = None) -> Axes:
    """Plot a log-power spectrogram over a 70 dB range. Darker is higher power."""
    ax, n_fft, hop_length = get_or_create_axes(ax), round(0.032 * sr), round(0.008 * sr)
    power_db = librosa.amplitude_to_db(
        np.abs(librosa.stft(y, n_fft=n_fft, hop_length=hop_length)), top_db=70
    )
    librosa.display.specshow(
        power_db,
        sr=sr,
        n_fft=n_fft,
        hop_length=hop_length,
        x_axis="s",
        y_axis="hz",
        cmap="gray_r",
        ax=ax,
    )
    ax.set(xlabel="Time (s)", ylabel="Frequency (Hz)")
    return ax


def recording(y: np.ndarray, *, sr: int, tracks: int = 0) -> np.ndarray:
    """Create a figure of waveform, spectrogram and `tracks` empty panels. Return its axes."""
    height_ratios = [0.9, 1.7, *[1.1] * tracks]
    _, panels = pyplot.subplots(
        len(height_ratios),
        sharex=True,
        figsize=(8.5, sum(height_ratios) + 1),
        height_ratios=height_ratios,
    )
    waveform(y, sr=sr, ax=panels[0])
    spectrogram(y, sr=sr, ax=panels[1])
    for panel in panels:
        panel.set_xlabel("Time (s)" if panel is panels[-1] else "")
    return panels


def prosody(y: np.ndarray, times: np.ndarray, features: np.ndarray, *, sr: int) -> np.ndarray:
    """Create a figure of a recording above its four prosodic features. Return its axes."""
    panels = recording(y, sr=sr, tracks=4)
    for panel, track, label in zip(panels[2:], features.T, PROSODY_LABELS, strict=True):
        panel.plot(times, track, ".-", color=BLUE, markersize=2, linewidth=0.8)
        panel.set_ylabel(label)
    return panels


def pitch_track(pitch: Pitch, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Plot the F0 contour, with a marker per voiced frame."""
    ax = get_or_create_axes(ax, 8.5, 2.6)
    ax.plot(pitch.times, pitch.f0, ".", markersize=4)
    ax.set(xlabel="Time (s)", ylabel="Pitch (Hz)", title=title, ylim=(0, 620))
    ax.set_xlim(0, pitch.times[-1])
    return ax


def emotion_over_time(
    posteriors: pd.DataFrame, seconds: float = 1.0, ax: Axes | None = None
) -> Axes:
    """Plot an emotion stream's posteriors as stacked bars, averaged over windows of `seconds`."""
    ax = get_or_create_axes(ax, 8.5, 3)
    means = posteriors.groupby(posteriors.index // seconds * seconds).mean()
    bottoms, colours = means.cumsum(axis=1) - means, assign_colours(means, ax)
    for emotion in means:
        bar_geometry = means.index, means[emotion], seconds * 0.95, bottoms[emotion]
        ax.bar(
            *bar_geometry, align="edge", color=colours[emotion], label=escape_legend_label(emotion)
        )
    ax.set(xlabel="Time (s)", ylabel="Posterior", xlim=(0, None), ylim=(0, 1))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return ax
