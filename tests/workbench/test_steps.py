"""What may be done when, and what is kept."""

import json

import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.browser import queue_of
from tests.support.commands import real_command
from tests.support.landscape import TILE, label_file, layout, paint, sample_of, truth_of
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import write_raster
from tests.support.workbench import Client
from tests.workbench.conftest import GRID, TRUTH, label_for, teach_some


@pytest.fixture
def auditing(run, start):
    workbench, client = start(run)
    teach_some(client)
    client.post("freeze", max_error=0.2).raise_for_status()
    return workbench, client


def journal_of(run):
    return run / "parts/workbench/journal.jsonl"


def test_a_label_is_in_the_journal_when_it_is_confirmed_and_only_once(run, start):
    _, client = start(run)
    for label in ("red", "blue"):
        client.label([5], label, request="the same").raise_for_status()
        header, entry = map(json.loads, journal_of(run).read_text().splitlines())
    assert (header["format"], header["version"]) == ("eojev-workbench", 1)
    assert entry["changes"] == [[5, "colour", "red", "picked"]]


def test_undo_goes_on_after_a_restart_that_cut_a_line_short(run, start):
    workbench, client = start(run)
    client.label([5, 6], "red")
    client.label([5], "green")
    workbench.close()
    with journal_of(run).open("a") as file:
        file.write('{"action":"label","chan')
    for expected in ("green", "red", None):
        _, client = start(run)
        assert client.get("ask", chip=5).json()["label"] == expected
        client.undo()
    assert client.undo().status_code == 409


def test_a_damaged_or_later_journal_is_refused_and_left_alone(run, start):
    start(run)[0].close()
    header = journal_of(run).read_text()
    for content, message in ((header + "nonsense\n", "line 2"), (header.replace(":1,", ":2,"), "upgrade eojev")):
        journal_of(run).write_text(content)
        with pytest.raises(DecisionError, match=message):
            start(run)
        assert journal_of(run).read_text() == content


def test_a_label_that_cannot_be_written_is_not_kept(run, start, monkeypatch):
    _, client = start(run)

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert client.label([1], "red").status_code == 503
    client.label([2], "red").raise_for_status()
    assert client.status()["labels"] == start(run)[1].status()["labels"] == 1


def test_an_audit_gives_no_answer_away(auditing):
    workbench, client = auditing
    client.audit(label_for, 5)
    assert client.get("layer", layer="answers", sheet=0, zoom=0, column=0, row=0).content == b""
    asks = [
        *client.upcoming(),
        client.get("ask", chip=30).json(),
        client.get("place", x=20, y=20, reach=0, sheet=0).json()["ask"],
        *client.get("lookalikes", chip=30).json(),
        *client.get("grid", layer="answers").json()["cells"],
    ]
    assert not any(ask["answer"] for ask in asks)
    assert client.get("grid", layer="answers", code=1).json()["total"] == 400
    assert [each["name"] for each in client.get("downloads").json()] == ["labels.csv"]
    assert client.post("write", name="results.csv").status_code == 409
    with pytest.raises(DecisionError, match="hidden"):
        workbench.results()


def test_an_audit_takes_the_commands_chips_in_order_and_seals_what_the_meter_counts(auditing, run, tmp_path):
    _, client = auditing
    drawn = client.audit(label_for, 10)
    eojev.review(run, tmp_path / "a.html", random=10, labels=dict(list(TRUTH.items())[:12]))
    assert [ask["id"] for ask in drawn] == [chip["id"] for chip in queue_of(tmp_path / "a.html") if chip["asks"]]
    assert client.label([client.upcoming()[1]["chip"]], "red", "audit").status_code == 409
    assert client.label([drawn[-1]["chip"]], "red", "audit").status_code == 409
    assert client.status()["progress"]["colour"]["meter"]["labels"] == 7
    assert [client.undo("audit").status_code for _ in range(4)] == [200, 200, 200, 409]
    assert client.status()["progress"]["colour"]["meter"]["labels"] == 7

    client.post("stop").raise_for_status()
    assert client.undo("finish").status_code == 409
    assert client.label([drawn[0]["chip"]], "?", "finish").status_code == 409
    client.label([drawn[0]["chip"], 399], "?", "finish").raise_for_status()
    assert client.get("ask", chip=drawn[0]["chip"]).json()["label"] == label_for(drawn[0])
    client.post("resume").raise_for_status()
    assert client.upcoming()[0]["chip"] == drawn[7]["chip"]


def test_stopping_keeps_what_the_meter_promised(auditing):
    workbench, client = auditing
    while client.status()["progress"]["colour"]["meter"]["state"] == "go on":
        client.audit(label_for, 1)
    for _ in range(3):
        client.undo("audit")
    client.audit(lambda _: "?", 3)
    promised = client.status()["progress"]["colour"]["meter"]
    client.post("stop").raise_for_status()
    rule = workbench.results().policy.rules["colour"]
    assert (rule.certified, rule.coverage, rule.labels) == (True, promised["coverage"], promised["labels"])
    client.post("resume").raise_for_status()
    assert client.status()["progress"]["colour"]["meter"]["labels"] == promised["labels"] + 3
    assert client.undo("audit").status_code == 409


def test_stopping_takes_the_frozen_answers_as_they_are(auditing, monkeypatch):
    workbench, client = auditing
    client.audit(label_for, 5)
    monkeypatch.delattr(eojev.Head, "laid_over")
    client.post("stop").raise_for_status()
    assert workbench.results().review_reasons("colour") == {"nothing could be certified": 400}


def test_the_meter_says_when_to_give_up_and_what_it_could_certify(auditing):
    _, client = auditing
    client.audit(lambda ask: label_for(ask) if ask["chip"] % 3 else "?", 150)
    meter = client.status()["progress"]["colour"]["meter"]
    assert meter["state"] == "give up"
    client.post("aim", max_error=meter["offer"]["max_error"]).raise_for_status()
    assert client.status()["progress"]["colour"]["meter"]["coverage"] == meter["offer"]["coverage"] > 0


def test_a_void_audit_teaches_and_never_judges_again(auditing, run, start):
    _, client = auditing
    first = client.audit(label_for, 40)
    client.post("stop").raise_for_status()
    assert start(run)[0].results().policy.rules["colour"].labels == 40
    workbench, client = start(run)
    client.post("teach-again").raise_for_status()
    results = workbench.results()
    assert results.policy is None and results.head.description.lessons["colour"].labels == 52
    assert client.label([0], "red", "audit").status_code == 409
    client.post("freeze").raise_for_status()
    assert client.status()["progress"]["colour"]["meter"]["labels"] == 0
    assert not {ask["chip"] for ask in client.audit(label_for, 40)} & {ask["chip"] for ask in first}


def test_the_run_changes_only_when_the_work_is_stored_in_it(auditing, run):
    workbench, client = auditing
    client.audit(label_for, 60)
    client.post("stop").raise_for_status()
    assert eojev.open_run(run).head is None
    client.post("store").raise_for_status()
    assert eojev.open_run(run).table.equals(workbench.results().table)
    assert eojev.estimate(run)["colour"]["labels"] == 60


def test_a_runs_own_answers_policy_and_labels_from_a_file_are_taken_up(start, tmp_path):
    grid = layout("RGB", 12, 12)
    scene = write_raster(tmp_path / "a.tif", paint(grid))
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=TILE)
    audit = label_file(sample_of(truth_of(grid), 80), path=tmp_path / "audit.csv")
    workbench, client = start(results, labels=audit)
    client.label([0], "red")
    client.label([1, 2, 3, 4, 5, 6], "green")
    client.post("choose", uses_head=False).raise_for_status()
    client.post("freeze").raise_for_status()
    client.post("stop").raise_for_status()
    policy = eojev.calibrate(results, audit)
    assert workbench.results().head is None and workbench.results().policy == policy

    workbench.close()
    journal_of(results.path).unlink()
    _, client = start(eojev.apply(results, policy=policy))
    assert client.status()["progress"]["colour"]["verdict"]["promise"] == "at most 10% wrong, with 90% confidence"


def test_given_labels_change_none_and_an_audit_with_blanks_only_teaches(run, start, tmp_path, caplog):
    start(run)[1].label([0], "?")
    _, client = start(run, labels=label_file(dict(list(TRUTH.items())[:9]) | {"r9_c9": ""}, path=tmp_path / "a.csv"))
    assert (client.status()["labels"], client.status()["audited"]) == (9, 0)
    assert client.get("ask", chip=0).json()["label"] == "can't tell"
    assert "blanks cannot certify" in caplog.text and "1 of the given labels" in caplog.text


@pytest.mark.parametrize("is_in_the_run", [False, True])
def test_an_audit_from_elsewhere_keeps_its_chips_that_have_labels_here_until_it_is_void(
    run, start, tmp_path, is_in_the_run
):
    audit = label_file(sample_of(TRUTH, 50), path=tmp_path / "audit.csv")
    _, client = start(run)
    client.label(list(range(200)), "?")
    client.label([399], "red")
    client.undo()
    if is_in_the_run:
        eojev.apply(run, labels=[audit, {"r19_c19": TRUTH["r19_c19"]}])
    given = {} if is_in_the_run else {"labels": audit}
    _, client = start(run, **given)
    assert client.status()["audited"] == 50
    assert not is_in_the_run or client.get("ask", chip=399).json()["label"] == TRUTH["r19_c19"]
    client.label(list(range(200, 260)), "red")
    client.label(list(range(260, 300)), "blue")
    for step in ("freeze", "teach-again"):
        client.post(step).raise_for_status()
    assert start(run, **given)[1].status()["audited"] == 0


def test_storing_again_unmarks_a_void_audit_and_keeps_the_head_that_it_replaces(auditing, run):
    workbench, client = auditing
    client.audit(label_for, 40)
    for step in ("stop", "store", "teach-again", "freeze"):
        client.post(step).raise_for_status()
    first_head = eojev.open_run(run).head
    client.audit(label_for, 30)
    client.post("stop").raise_for_status()
    kept_head, _ = client.post("store").json()
    assert eojev.Head.load(kept_head).fingerprint == first_head.fingerprint
    assert eojev.open_run(run).distinct("draw", "colour") == {"picked": 52, "random": 30}
    assert eojev.calibrate(run, max_error=0.1).rules == workbench.results().policy.rules


def test_the_runs_head_keeps_the_questions_that_are_not_taught(start, tmp_path):
    task = {"questions": TASK["questions"] | {"red": {"type": "noul"}}}
    scene = write_raster(tmp_path / "a.tif", paint(GRID[:3]))
    results = eojev.run(scene, task, model=ChannelModel(), out=tmp_path / "run", tile=TILE, fast=True)
    head = eojev.teach(results, {id: {"colour": label} for id, label in list(TRUTH.items())[:20]})
    results = eojev.apply(results, head=head)
    workbench, client = start(results, "red")
    for chip, label in enumerate(list(TRUTH.values())[:12]):
        client.label([chip], "yes" if label == "red" else "no").raise_for_status()
    taught = eojev.apply(results, head=client.download("head.safetensors", tmp_path))
    assert taught.counts("colour") == workbench.results().counts("colour") == results.counts("colour")
    assert taught.counts("red")["true"] == results.counts("colour")["red"]


def test_an_audit_can_be_opened_again_for_a_question_that_has_no_answers(start, tmp_path):
    task = {"questions": TASK["questions"] | {"red": {"type": "noul"}}}
    scene = write_raster(tmp_path / "a.tif", paint(GRID[:1]))
    results = eojev.run(scene, task, model=ChannelModel(), out=tmp_path / "run", tile=TILE, fast=True)
    workbench, client = start(results)
    client.label([0], "red")
    client.label([1], "blue")
    client.post("freeze").raise_for_status()
    workbench.close()
    with eojev.review(results, question="red", browser=False) as again:
        client = Client(again.url, "red")
        assert (client.status()["step"], client.upcoming()) == ("audit", [])


def test_proposals_find_a_rare_kind_and_do_not_run_out_for_skipping(start, tmp_path):
    grid = GRID.copy()
    grid[7, 3] = "W"
    scene = write_raster(tmp_path / "a.tif", paint(grid))
    _, client = start(eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=TILE, fast=True))
    client.status()
    seen = {}
    for _ in range(10):
        asks = client.post("upcoming", question="colour", skipped=list(seen)).json()["asks"]
        seen |= {ask["chip"]: ask["id"] for ask in asks}
    assert len(seen) == 60
    assert "r7_c3" in list(seen.values())[:28]


def test_a_run_that_is_all_labelled_has_nothing_to_audit(run, start):
    _, client = start(run, labels=TRUTH)
    assert "none is left to audit" in client.post("freeze").json()["error"]
    assert client.status()["step"] == "teach"


def test_what_cannot_start_says_why(run, start, tmp_path):
    _, client = start(run)
    assert "no answers to certify" in client.post("freeze").json()["error"]
    assert "another workbench is open" in real_command("review", run, "--no-browser").stderr
    unsaved = eojev.run(paint(layout("RGB", 2, 2)), TASK, model=ChannelModel(), tile=8)
    with pytest.raises(DecisionError, match=r"results\.save"):
        eojev.review(unsaved)
    with pytest.raises(DecisionError, match="cannot listen on port"):
        start(unsaved.save(tmp_path / "saved"), port=client.http.base_url.port)
    with pytest.raises(DecisionError, match="name its file"):
        eojev.review(run, random=5)
