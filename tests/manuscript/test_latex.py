"""Every LaTeX table compiles, whatever its variables and levels are called."""

import shutil
import subprocess

import pytest

import hazreg

NAME = r"a_b & 50% {x} #1 ~^ \input{none} <[*]> $"
DATA = hazreg.datasets.load("gbsg").assign(
    **{"odd": lambda d: d.meno.map({0: NAME, 1: "[größer]"}), "a_b%": lambda d: d.age}
)
FORMULA = "Surv(time, event) ~ hormon + odd + `a_b%`"


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex with booktabs")
def test_tables_and_summaries_compile(tmp_path):
    cox = hazreg.coxph(FORMULA, DATA)
    tables = [
        hazreg.hazard_ratio_table(cox, unadjusted=True, labels={"hormon": NAME}),
        hazreg.subgroups(cox, "hormon", by=["odd"]),
        hazreg.table_one(DATA, by="odd", variables=["a_b%", "hormon"]),
        hazreg.propensity_weights("hormon ~ odd + `a_b%`", DATA).balance,
        hazreg.evaluate(cox, DATA).formatted(),
    ]
    fits = [cox, hazreg.hare(FORMULA, DATA), hazreg.hare(FORMULA, DATA, method="smooth")]
    fits += [hazreg.survreg(FORMULA, DATA), hazreg.survfit("Surv(time, event) ~ odd", DATA)]
    fits += [hazreg.coxph(FORMULA.replace("event", "factor(event * grade)"), DATA), cox.zph()]
    parts = [table.to_latex() for table in tables] + [fit.summary().as_latex() for fit in fits]
    document = [r"\documentclass{article}\usepackage{booktabs}\begin{document}", *parts]
    (tmp_path / "all.tex").write_text("\n\n".join([*document, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
