from skillapp.calllog.facets import latency_bin
from skillapp.health.concerns import ConcernKind, concerns
from skillapp.health.measures import Measures


def calls(ok=0, ms=10, **others):
    measures = Measures()
    for outcome, count in {"ok": ok, **others}.items():
        measures.count(outcome, count, count, count * ms)
    if measures.timed:
        measures.bins[latency_bin(ms)] = measures.timed, measures.total_ms
    return measures


def found(hour, day, week, before):
    return [(each.kind, each.window, each.over) for each in concerns({"orders": [hour, day, week, before]})]


def test_a_few_bad_calls_are_noise():
    assert found(calls(1, fault=2), calls(1, fault=2), calls(1, fault=2), calls()) == []
    assert found(calls(), calls(), calls(97, fault=3), calls(100)) == []


def test_trouble_that_began_an_hour_ago_is_not_lost_in_the_week():
    assert found(calls(5, fault=20), calls(2000, fault=20), calls(14_000, fault=20), calls(14_000)) == [
        (ConcernKind.FAULTS, 0, False)
    ]


def test_steady_trouble_is_shown_with_the_most_evidence():
    assert found(calls(24, invalid=6), calls(240, invalid=60), calls(1600, invalid=400), calls(2000)) == [
        (ConcernKind.INVALID, 2, False)
    ]


def test_trouble_that_has_passed_says_so_and_comes_last():
    passed = [calls(10), calls(200), calls(1000, fault=500), calls(1500)]
    slow = [calls(10, 900), calls(200, 900), calls(1500, 900), calls(1500)]
    assert [(each.skill, each.over) for each in concerns({"a": passed, "b": slow})] == [("b", False), ("a", True)]


def test_declining_some_calls_counts_only_when_it_rises():
    usual = calls(700, declined=300)
    assert found(calls(), calls(), usual, usual) == []
    assert found(calls(), calls(), calls(400, declined=600), usual) == [(ConcernKind.DECLINED, 2, False)]


def test_a_sure_rise_of_a_little_over_ten_points_counts():
    assert found(calls(), calls(), calls(430, declined=70), calls(500)) == [(ConcernKind.DECLINED, 2, False)]


def test_declining_most_calls_counts_though_it_was_always_so():
    broken = calls(3, declined=27)
    assert found(broken, broken, broken, calls()) == [(ConcernKind.DECLINED, 2, False)]
    assert found(broken, broken, broken, broken) == [(ConcernKind.DECLINED, 2, False)]
    assert found(calls(), calls(), calls(2, declined=3), calls()) == []


def test_a_few_milliseconds_more_are_not_slow():
    assert found(calls(), calls(), calls(500, ms=9), calls(500, ms=1)) == []


def test_a_busy_skill_that_falls_silent_is_noticed():
    assert found(calls(), calls(), calls(), calls(100)) == [(ConcernKind.SILENT, 2, False)]
    assert found(calls(), calls(), calls(), calls(5)) == []


def test_skills_with_too_few_calls_to_test_still_count_among_all_tests():
    doubtful = {"orders": [calls(12, fault=3), calls()]}
    quiet = {f"quiet_{number}": [calls(1), calls()] for number in range(3)}
    assert [each.kind for each in concerns(doubtful)] == [ConcernKind.FAULTS]
    assert concerns(doubtful | quiet) == []
