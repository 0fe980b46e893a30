"""What the HTML report shows, and in which order."""

import re

import pytest

import hazreg
from hazreg.cli.report import write_report
from hazreg.rbridge.report import Comparison, CrossCheck

VETERAN = hazreg.datasets.load("veteran")
AGREES = CrossCheck("", "R", (Comparison("Fit", "llf", 1.0, 1.0, 0.0, True),))


@pytest.fixture
def page_of(tmp_path):
    def write(fit):
        write_report(str(tmp_path / "page.html"), fit, "data.csv", AGREES)
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert "Not drawn" not in page
        return page

    return write


def test_sections_come_in_the_readers_order_and_the_cross_check_unfolds(page_of):
    page = page_of(hazreg.coxph("Surv(time, status) ~ factor(trt) + ns(karno, 2)", VETERAN))
    sections = dict(re.findall(r"<h2>(.+?)</h2>\n(.+?)</section>", page, re.DOTALL))
    figures = ["Hazard ratios", "Effects", "Proportional hazards", "Calibration", "Other plots"]
    assert list(sections) == [*figures, "Summary", "Cross-check against R"]
    assert all(sections[title].count("<img") == 1 for title in figures)
    folded = r'<details><summary class="agrees">hazreg agrees with R.</summary>.*llf.*</details>\n'
    assert re.fullmatch(folded, sections["Cross-check against R"], re.DOTALL)


def test_only_recurrent_events_get_a_mean_cumulative_function(page_of):
    assert page_of(hazreg.survfit("Surv(time, status) ~ trt", VETERAN)).count("<img") == 1
    cgd = hazreg.datasets.load("cgd")
    recurrent = hazreg.survfit("Surv(tstart, tstop, status) ~ treat", cgd, id="id")
    assert "<figcaption>The mean cumulative function" in page_of(recurrent)


def test_a_model_whose_effects_change_with_time_says_so(page_of):
    fit = hazreg.coxph("Surv(time, status) ~ karno + tt(karno)", VETERAN, tt=lambda x, t: x * t)
    assert "This model lets effects change with time" in page_of(fit)
