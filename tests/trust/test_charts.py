import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import eojev
from eojev.labels.reading import relabelled
from eojev.trust.answers import Answers
from eojev.trust.charts import charts_of
from tests.support.models import COLOUR


def test_the_charts_show_the_audits_own_numbers(run, truth):
    view = eojev.open_run(run)
    answers = Answers.to_judge(view, relabelled(view, truth), "colour")
    frame = answers.rows.to_pandas().sort_values("probability", ascending=False)
    is_wrong = frame["answer"] != frame["label"]
    reliability, risk, confusion = (figure.axes[0] for figure in charts_of(answers).values())

    surest_bin = frame["probability"] >= 14 / 15
    last_dot = [frame["probability"][surest_bin].mean(), 1 - is_wrong[surest_bin].mean()]
    assert list(reliability.collections[0].get_offsets()[-1]) == pytest.approx(last_dot)
    for coverage, error in risk.lines[0].get_xydata()[::50]:
        assert error == pytest.approx(is_wrong[: round(coverage * 900)].mean())
    drawn = np.zeros((3, 3), int)
    for text in confusion.texts:
        drawn[text.get_position()[::-1]] = text.get_text()
    assert np.array_equal(drawn, confusion_matrix(frame["label"], frame["answer"], labels=COLOUR["criteria"]))
