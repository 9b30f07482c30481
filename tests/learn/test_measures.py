from ousast.learn.measures import Bootstrap, auc, calibration


def test_auc_counts_a_tie_as_half():
    assert auc([(1.0, True), (0.4, True), (0.4, False), (0.0, False)]) == 3.5 / 4
    assert auc([(1.0, True)]) is None


def test_calibration_sets_each_score_against_the_share_that_was_flawed():
    assert calibration([(1.0, True), (0.0, False), (1.0, False)]) == [(1, 0.0, 0.0), (2, 1.0, 0.5)]


def test_mistakes_that_cluster_in_repositories_widen_the_interval():
    labels = [True, False] * 40
    scored = [(float(label if at >= 20 else not label), label) for at, label in enumerate(labels)]
    clustered = Bootstrap([str(at // 10) for at in range(80)], labels).estimate(auc, scored)
    alone = Bootstrap(["one"] * 80, labels).estimate(auc, scored)
    assert clustered.low < alone.low < alone.value == clustered.value == 0.75 < alone.high < clustered.high
