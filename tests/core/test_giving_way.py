from eojev.core.giving_way import give_way, giving_way_to


def test_urgent_work_runs_inside_slow_work_and_gives_way_only_to_what_is_more_urgent():
    calls = []

    def refit():
        calls.append("refit")
        give_way()

    with giving_way_to(lambda: calls.append("stop")), giving_way_to(refit):
        give_way()
    give_way()
    assert calls == ["stop", "refit", "stop"]
