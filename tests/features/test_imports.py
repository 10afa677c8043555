"""Feature extraction imports only the modules that it calls."""

import subprocess
import sys

UNUSED_MODULES = {
    *("voxlib.features.vad.detector", "voxlib.features.vad.silero", "voxlib.features.encoder"),
    *("soundfile", "soxr", "safetensors", "torch", "sklearn", "matplotlib"),
    *("scipy.signal", "scipy.stats"),
}


def list_imported_modules(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).splitlines()[-1].split())


def test_prosody_imports_no_vad_or_audio_library():
    modules = list_imported_modules("import voxlib.features.prosody")
    assert "voxlib.features.pitch.yin" in modules
    assert not modules & {*UNUSED_MODULES, "voxlib.features.vad", "av", "pandas"}


def test_features_command_imports_no_unused_module(write_audio, tmp_path):
    arguments = [
        "features",
        str(write_audio("a.wav")),
        "-o",
        str(tmp_path / "a.csv"),
        "--jobs",
        "1",
    ]
    modules = list_imported_modules(
        f"from voxlib.cli.main import main; main({arguments!r}, standalone_mode=False)"
    )
    assert (tmp_path / "a.csv").exists()
    assert not modules & UNUSED_MODULES
