"""Harwardt's experiment: enrol at normal effort, test at normal and high. See notebook 05."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple, Self

import pandas as pd

from voxlib.cache.calls import remembered
from voxlib.errors import InputError, make_unknown_name_error, require_count
from voxlib.experiments.extraction import Features, extract
from voxlib.experiments.screening import common_rate, drop_rows_without_speech, require_columns
from voxlib.experiments.speech_sets import (
    CONTROL_AUGMENTATION,
    LOW_SNR_REASON,
    Channel,
    verification_rows,
)
from voxlib.features.vad.energy import detect_speech
from voxlib.metrics.trial_schema import SPEAKER_COLUMNS, TESTED_EFFORTS
from voxlib.models.fusion import LinearFusion
from voxlib.parallel import run_tasks
from voxlib.provenance import record_corpus
from voxlib.splits import alternating_folds, assign_session_halves
from voxlib.systems.trial_scoring import (
    Speech,
    score_trials,
    select_calibration_trials,
    split_development,
)
from voxlib.systems.verifier import System

INNER_FOLDS = 4  # with fewer, the inner models differ too much from the final one to calibrate it
MIN_SPEECH_FRAMES = 5
_SIDE_KEY = ["speaker", "effort", "half"]  # identifies an enrolment or a test
_TRIAL_KEY = ["condition", "fold", "effort", "half", *SPEAKER_COLUMNS]

_Conditions = dict[str, tuple[Speech, int | None]]  # the test speech, and `max_clips`
_SystemResult = tuple[pd.DataFrame, list[tuple[int, str, float]]]  # trials, (fold, setting, value)


class _SystemOptions(NamedTuple):
    """Whether a system trains on the background, and its conditions besides the standard one."""

    background: bool
    development: bool
    control: bool
    test_clips: tuple[int, ...]


@dataclass(frozen=True)
class VerificationResults:
    """The results of `verification_experiment`.

    Attributes
    ----------
    trials : DataFrame
        A row for each `system`, `condition` and trial. The conditions are "standard";
        "development", among a fold's development speakers; "control"; and "first N clips".
    settings : DataFrame
        The hyperparameters that each system selected in each fold.
    left_out : DataFrame
        The excluded recordings, each with a `reason`.
    across_sessions : bool or None
        Whether enrolment and test come from different sessions; None if the corpus has none.
    """

    trials: pd.DataFrame
    settings: pd.DataFrame
    left_out: pd.DataFrame
    across_sessions: bool | None = None

    @property
    def scores(self) -> pd.DataFrame:
        """The trials of the standard condition."""
        return self.under("standard")

    @property
    def notes(self) -> list[str]:
        """Warnings about the protocol's requirements that the corpus does not meet."""
        trials, notes = self.scores, []
        if (trials["test_sex"] == "unknown").any():
            notes.append(
                "The corpus does not give every speaker's sex. Trials between such speakers count "
                "as same-sex, which makes the error rates too low if they are not."
            )
        if self.across_sessions is False:
            notes.append("Enrolment and test share sessions, which makes the error rates too low.")
        effort = "high" if (trials["effort"] == "high").any() else "normal"
        target_speakers = trials["test_speaker"][trials["target"] & (trials["effort"] == effort)]
        if missing := sorted(set(trials["test_speaker"].unique()) - set(target_speakers)):
            notes.append(
                f"No {effort}-effort target trial for {', '.join(missing)}: that needs normal "
                f"speech in one half of their {'sessions' if self.across_sessions else 'texts'}, "
                f"and {effort} in the other."
            )
        return notes

    def under(self, condition: str) -> pd.DataFrame:
        """Select the trials of one condition."""
        if condition not in (conditions := self.trials["condition"].unique().tolist()):
            raise make_unknown_name_error("condition", condition, conditions)
        selected = self.trials[self.trials["condition"] == condition]
        return selected.drop(columns="condition").reset_index(drop=True)

    def fuse(
        self,
        name: str,
        systems: Sequence[str],
        *,
        prior: float = 0.5,
        efforts: Collection[str] = ("normal",),
    ) -> Self:
        """Add a system that fuses others by logistic regression, or calibrates a single one.

        Parameters
        ----------
        name : str
            Name of the new system, whose scores are natural-log likelihood ratios.
        systems : sequence of str
            Its inputs, which must have been in the experiment's `to_fuse`.
        prior : float
            Total weight of the target trials in training, between 0 and 1.
        efforts : collection of str
            Each fold's weights are fitted to its development trials at these efforts.

        Returns
        -------
        VerificationResults
            A copy with the new system's trials.
        """
        available = self.trials["system"][self.trials["condition"] == "development"].unique()
        if missing := [system for system in systems if system not in available]:
            raise InputError(
                f"{missing[0]!r} has no development scores. Name it in the experiment's `to_fuse`."
            )
        inputs = self.trials[self.trials["system"].isin(systems)]
        scores = inputs.pivot(index=_TRIAL_KEY, columns="system", values="score")
        scores = scores[list(systems)].dropna()
        trials = inputs[inputs["system"] == systems[0]].drop(columns="score")
        fused = []
        for _, fold in trials.join(scores, _TRIAL_KEY, "inner").groupby("fold"):
            is_development = fold["condition"] == "development"
            train = select_calibration_trials(fold[is_development & fold["effort"].isin(efforts)])
            fusion = LinearFusion.fit(train[scores.columns], train["target"], prior)
            test = fold[~is_development]
            fused.append(test.assign(system=name, score=fusion.apply(test[scores.columns])))
        others = self.trials[self.trials["system"] != name]
        return replace(self, trials=pd.concat([others, *fused], ignore_index=True)[others.columns])


def verification_experiment(
    corpus: pd.DataFrame,
    systems: Mapping[str, System],
    *,
    codec: str = "gsm",
    background: pd.DataFrame | None = None,
    without_background: Collection[str] = (),
    to_fuse: Collection[str] = (),
    control: Collection[str] = (),
    shortened: Collection[str] = (),
    test_clips: Sequence[int] = (1, 2, 3),
    across_sessions: bool = True,
    seed: int = 0,
    n_jobs: int = -1,
) -> VerificationResults:
    """Test each system on two folds of speakers, each time trained on the other fold.

    Parameters
    ----------
    corpus : DataFrame
        From `load_corpus`. High effort is tested if there is any. A corpus with neither `effort`
        nor `emotion` counts as normal effort.
    systems : mapping of str to System
    codec : {"gsm", "none"}
        Applied to all audio.
    background : DataFrame, optional
        An additional training corpus, of other speakers.
    without_background : collection of str
        Systems that do not train on `background`.
    to_fuse : collection of str
        Systems that are also scored among the development speakers, as `fuse` requires.
    control : collection of str
        Systems that are also scored through simulated microphones.
    shortened : collection of str
        Systems that are also scored on tests that are truncated to each of `test_clips`.
    test_clips : sequence of int
        Clip counts of the truncated tests.
    across_sessions : bool
        Enrol in one `session` and test in another, if four speakers of one sex have two.
    seed : int
        Seed of the simulated microphones.
    n_jobs : int
        Worker count; -1 is one for each core.

    Returns
    -------
    VerificationResults

    Examples
    --------
    >>> import voxlib
    >>> from voxlib.systems.verifier import mfcc_system
    >>> corpus = voxlib.load_corpus("synthetic").query("speaker <= 's08' and effort == 'normal'")
    >>> results = verification_experiment(corpus, {"mfcc": mfcc_system(4)}, n_jobs=1)
    >>> results.scores["target"].value_counts().to_dict()
    {False: 48, True: 16}
    """
    for name in (*without_background, *to_fuse, *control, *shortened):
        if name not in systems:
            raise make_unknown_name_error("system", name, systems)
    if not systems:
        raise InputError('`systems` is empty. Name at least one, such as {"mfcc": mfcc_system()}.')
    for count in test_clips:
        require_count("test_clips", count)
    record_corpus(corpus)
    rows, left_out, channel = _prepare_rows(corpus, background, codec, seed, n_jobs)
    rows, is_across_sessions = _assign_halves(rows, across_sessions)
    options = {
        name: _SystemOptions(
            background=name not in without_background,
            development=name in to_fuse,
            control=name in control,
            test_clips=tuple(test_clips) if name in shortened else (),
        )
        for name in systems
    }
    keys = {name: channel.make_cache_key(rows, systems[name], options[name]) for name in systems}
    results = {name: remembered(key) for name, key in keys.items()}
    # Features dominate the memory, so only one set of them is loaded at a time.
    for group in _group_by_features({n: s for n, s in systems.items() if results[n] is None}):
        for name, result in _run_systems(group, options, rows, channel):
            results[name] = remembered(keys[name], lambda: result)  # noqa: B023 (called at once)
    trials = pd.concat([table.assign(system=name) for name, (table, _) in results.items()])
    trials = trials.set_index("system").reset_index()
    settings = pd.DataFrame(
        [(name, *row) for name, (_, selected) in results.items() for row in selected],
        columns=["system", "fold", "setting", "value"],
    )
    return VerificationResults(trials, settings, left_out, is_across_sessions)


def _prepare_rows(
    corpus: pd.DataFrame, background: pd.DataFrame | None, codec: str, seed: int, n_jobs: int
) -> tuple[pd.DataFrame, pd.DataFrame, Channel]:
    """Return both corpora's rows with speech, the rows left out, and their common channel."""
    if corpus.filter(["effort", "emotion"]).isna().all(axis=None):
        corpus = corpus.assign(effort="normal")
    require_columns(corpus, ["effort"], "Verification enrols at normal effort, so it")
    rows, left_out = verification_rows(corpus, n_jobs=n_jobs)
    if background is not None:
        background_rows, unusable = verification_rows(background, background=True, n_jobs=n_jobs)
        if len(shared := background_rows["path"][background_rows["digest"].isin(rows["digest"])]):
            raise InputError(
                f"The background shares recordings with the corpus, such as {shared.iloc[0]}, so "
                "test speakers would be trained on. Use other speakers, or no background."
            )
        rows, left_out = pd.concat([rows, background_rows]), pd.concat([left_out, unusable])
    channel = Channel(common_rate(rows), codec, seed, n_jobs)
    masks = extract(rows, detect_speech, sr=channel.sr, codec=codec, n_jobs=n_jobs)
    rows, _, without_speech = drop_rows_without_speech(
        rows, masks, lambda mask: mask.sum() >= MIN_SPEECH_FRAMES, LOW_SNR_REASON
    )
    left_out = pd.concat([left_out, without_speech], ignore_index=True)
    return rows.reset_index(drop=True), left_out, channel


def _assign_halves(rows: pd.DataFrame, across_sessions: bool) -> tuple[pd.DataFrame, bool | None]:
    """Split by session if requested and possible, else by text. Also return `across_sessions`."""
    by_text = rows[~rows["background"]].reindex(columns=[*_SIDE_KEY, "sex", "text", "session"])
    has_sessions = by_text["session"].notna().any()
    if has_sessions and across_sessions:
        by_session = by_text.assign(half=assign_session_halves(by_text, by_text["half"]))
        if not _diagnose_too_few_trials(by_session):
            halves = by_session["half"].combine_first(rows["half"]).astype(int)
            return rows.assign(half=halves), True
    if message := _diagnose_too_few_trials(by_text):
        raise InputError(message)
    return rows, False if has_sessions else None


def _diagnose_too_few_trials(rows: pd.DataFrame) -> str:
    """Return an error message unless each fold has two testable speakers of one sex."""
    sides = set(rows[_SIDE_KEY].itertuples(index=False, name=None))
    efforts = TESTED_EFFORTS if (rows["effort"] == "high").any() else ["normal"]

    def is_testable(speaker: str) -> bool:
        return all(
            any({(speaker, "normal", half), (speaker, e, 1 - half)} <= sides for half in (0, 1))
            for e in efforts
        )

    testable = rows[rows["speaker"].map(is_testable)]
    folds = [testable[testable["speaker"].isin(speakers)] for speakers in alternating_folds(rows)]
    if all((fold.groupby("sex")["speaker"].nunique() >= 2).any() for fold in folds):
        return ""
    high_clause = "high-effort speech and with " if "high" in efforts else ""
    return (
        f"Verification needs at least four speakers of one sex, each with {high_clause}"
        "normal-effort speech on two different texts. The corpus has "
        f"{testable['speaker'].nunique()} such speakers. Add more people; fusion and calibration "
        "need eight."
    )


def _group_by_features(systems: Mapping[str, System]) -> list[dict[str, System]]:
    groups: dict[object, dict[str, System]] = {}
    for name, system in systems.items():
        groups.setdefault(_identify_features(system.features), {})[name] = system
    return list(groups.values())


def _identify_features(features: Features) -> object:
    """Return a hashable value that is equal for partials of the same function and arguments."""
    if isinstance(features, partial):
        values = (*features.args, *features.keywords.values())
        return features.func, tuple(features.keywords), tuple(map(_identify_features, values))
    return id(features)


def _run_systems(
    systems: Mapping[str, System],
    options: Mapping[str, _SystemOptions],
    rows: pd.DataFrame,
    channel: Channel,
) -> Iterator[tuple[str, _SystemResult]]:
    """Train and test systems that share their features, and yield each as it finishes."""
    features = next(iter(systems.values())).features
    n_augmentations = max(system.copies for system in systems.values())
    speech = channel.extract_augmented_speech(rows, features, n_augmentations)
    corpus_rows = rows[~rows["background"]]
    needs_control = any(options[name].control for name in systems)
    control_rows = corpus_rows[corpus_rows["effort"].isin(TESTED_EFFORTS) & needs_control]
    control = channel.extract_speech(control_rows, features, CONTROL_AUGMENTATION)
    folds = alternating_folds(corpus_rows)
    tasks = [
        (name, task)
        for name, system in systems.items()
        for task in _generate_tasks(system, options[name], speech, control, folds)
    ]
    results = run_tasks(
        _train_and_score,
        [task for _, task in tasks],
        n_jobs=channel.n_jobs,
        label=f"Training and scoring {', '.join(systems)}",
        n_bytes=sum(clip.nbytes for clip in (*speech.clips, *control.clips)),
    )
    for name, finished in groupby(zip(tasks, results, strict=True), lambda pair: pair[0][0]):
        tables, settings = zip(*(result for _, result in finished), strict=True)
        yield name, (pd.concat(tables, ignore_index=True), list(chain(*settings)))


def _generate_tasks(
    system: System, options: _SystemOptions, speech: Speech, control: Speech, folds: list[list[str]]
) -> Iterator[tuple[int, System, Speech, _Conditions]]:
    """Yield the arguments of `_train_and_score` for each model that one system trains."""
    is_permitted = options.background | ~speech.rows["background"]
    speech = speech.where(is_permitted & (speech.rows["copy"] <= system.copies))
    for fold, speakers in enumerate(folds):
        development, test = speech.hold_out(speakers)
        conditions: _Conditions = {"standard": (test, None)}
        if options.control:
            conditions["control"] = control.where(control.rows["speaker"].isin(speakers)), None
        conditions |= {f"first {count} clips": (test, count) for count in options.test_clips}
        yield fold, system, development, conditions
        if options.development:
            for training, held_out in split_development(development, INNER_FOLDS):
                yield fold, system, training, {"development": (held_out, None)}


def _train_and_score(
    fold: int, system: System, training: Speech, conditions: _Conditions
) -> _SystemResult:
    scorer = system.train(training)
    tables = [score_trials(scorer, *test).assign(condition=c) for c, test in conditions.items()]
    settings = getattr(scorer, "settings", {}) if "standard" in conditions else {}
    trials = pd.concat(tables, ignore_index=True).assign(fold=fold)
    return trials, [(fold, setting, value) for setting, value in settings.items()]
