"""Regression bounds on accuracy and error rates on the real corpora, with the default settings."""

from voxlib.experiments.emotion import TASKS, emotion_experiment
from voxlib.experiments.live import live_experiment, share_won_back
from voxlib.experiments.utterances import HANDCRAFTED, uar_table, utterance_experiment
from voxlib.experiments.verification import verification_experiment
from voxlib.metrics.detection import cllr
from voxlib.metrics.trials import metric_table, population
from voxlib.systems.robust import robust_system
from voxlib.systems.verifier import cog_system, mfcc_system


def test_warping_improves_accuracy_on_emodb(get_real_corpus):
    results = emotion_experiment(get_real_corpus("emodb"))
    for task, min_accuracy in (("two_class", 0.94), ("five_class", 0.48)):
        means = results.by_speaker(task).mean()
        assert means["warp"] >= min_accuracy and means["warp"] > means["none"]


def test_live_warping_retains_most_of_the_offline_gain(get_real_corpus):
    results = live_experiment(get_real_corpus("emodb"), tasks={"five": TASKS["five_class"]})
    assert share_won_back(results.mixed.by_speaker("five"), "live").estimate >= 0.7


def test_handcrafted_statistics_on_emodb(get_real_corpus):
    table = uar_table(
        utterance_experiment(get_real_corpus("emodb"), {"h": HANDCRAFTED}).predictions
    )
    assert table.set_index("normalisation").loc["warp", "uar"] >= 0.88


def test_verification_on_cremad(get_real_corpus):
    systems = {"mfcc": mfcc_system(), "cog": cog_system(), "robust": robust_system()}
    trials = population(verification_experiment(get_real_corpus("cremad"), systems).scores)
    eer = metric_table(trials)
    assert trials.groupby(["system", "effort"])["target"].sum().eq(182).all()
    assert eer.loc["mfcc", "normal"] <= 0.09 and eer.loc["mfcc", "high"] <= 0.26
    assert eer.loc["cog", "normal"] <= 0.40
    assert eer.loc["robust", "normal"] <= 0.015 and eer.loc["robust", "high"] <= 0.055
    assert metric_table(trials, cllr).loc["robust", "high"] <= 0.3
