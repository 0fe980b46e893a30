"""Small tables from R's survival package that are installed with hazreg."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..core.errors import HazregError, suggestion

FOLDER = Path(__file__).parent / "tables"


@dataclass(frozen=True)
class Description:
    """What a bundled table holds, and where it comes from."""

    title: str
    outcome: str
    """The left-hand side of a formula for it."""
    source: str
    licence: str = "LGPL (>= 2), from the R package survival"

    def __str__(self) -> str:
        return (
            f"{self.title}\nOutcome: {self.outcome}\nSource: {self.source}\nLicence: {self.licence}"
        )


_ROYSTON = "Royston and Altman (2013), BMC Medical Research Methodology 13:33"
_DESCRIPTIONS = {
    "gbsg": Description(
        "Days to recurrence or death of 686 women in a German breast cancer trial",
        "Surv(time, event)",
        _ROYSTON,
    ),
    "rotterdam": Description(
        "Days to relapse and to death of 2,982 breast cancer patients in the Rotterdam tumour bank",
        "Surv(dtime, death)",
        _ROYSTON,
    ),
    "veteran": Description(
        "Days to death of 137 patients in the Veterans' Administration lung cancer trial",
        "Surv(time, status)",
        "Kalbfleisch and Prentice (1980), The Statistical Analysis of Failure Time Data",
    ),
    "lung": Description(
        "Days to death of 228 patients with advanced lung cancer; status is 1 (censored) or 2",
        "Surv(time, status)",
        "Terry Therneau; Loprinzi and others (1994), Journal of Clinical Oncology 12:601-607",
    ),
    "pbc": Description(
        "Days to transplant (status 1) or death (2) of 418 patients with biliary cholangitis",
        "Surv(time, status == 2)",
        "Therneau and Grambsch (2000), Modeling Survival Data: Extending the Cox Model",
    ),
    "heart": Description(
        "172 intervals of follow-up of 103 patients on the Stanford heart transplant waiting list",
        "Surv(start, stop, event)",
        "Crowley and Hu (1977), Journal of the American Statistical Association 72:27-36",
    ),
    "colon": Description(
        "1,858 rows of a colon cancer trial: each patient's days to recurrence (etype 1) and death",
        "Surv(time, status)",
        "Laurie and others (1989), Journal of Clinical Oncology 7:1447-1456",
    ),
    "flchain": Description(
        "Days to death, and its cause, of 7,874 residents whose free light chains were measured",
        "Surv(futime, death)",
        "Dispenzieri and others (2012), Mayo Clinic Proceedings 87:512-523",
    ),
    "mgus2": Description(
        "Months to progression and to death of 1,384 patients with monoclonal gammopathy",
        "Surv(futime, death)",
        "Robert Kyle, Mayo Clinic",
    ),
    "myeloid": Description(
        "Days to response, transplant, relapse and death of 646 patients, after a leukaemia trial",
        "Surv(futime, death)",
        "Le-Rademacher and others (2018), Clinical Trials 15:489-498",
    ),
    "pbcseq": Description(
        "1,945 visits of the 312 patients in the trial of pbc, each with the patient's outcome",
        "Surv(futime, status == 2)",
        "Murtaugh and others (1994), Hepatology 20:126-134",
    ),
    "cgd": Description(
        "203 intervals between the infections of 128 patients with chronic granulomatous disease",
        "Surv(tstart, tstop, status)",
        "Fleming and Harrington (1991), Counting Processes and Survival Analysis",
    ),
}


def names() -> tuple[str, ...]:
    """List the bundled tables.

    Returns:
        Their names, each of which `load` and `describe` take.

    Examples:
        >>> from hazreg import datasets
        >>> "lung" in datasets.names()
        True
    """
    return tuple(_DESCRIPTIONS)


def describe(name: str) -> Description:
    """Say what a bundled table holds, and where it comes from.

    Args:
        name: One of `names()`.

    Returns:
        Its subject, outcome, source and licence.

    Examples:
        >>> from hazreg import datasets
        >>> datasets.describe("gbsg").outcome
        'Surv(time, event)'
    """
    if not isinstance(name, str) or name not in _DESCRIPTIONS:
        raise HazregError(f"There is no bundled table {name!r}. {suggestion(name, names())}")
    return _DESCRIPTIONS[name]


def load(name: str) -> pd.DataFrame:
    """Read a bundled table.

    Args:
        name: One of `names()`.

    Returns:
        A fresh copy of it. R's factors come back as Categoricals.

    Examples:
        >>> from hazreg import datasets
        >>> datasets.load("lung").shape
        (228, 10)
    """
    describe(name)
    catalogue = json.loads((FOLDER / "catalogue.json").read_text())
    types = {
        column: pd.CategoricalDtype(order) for column, order in catalogue["levels"][name].items()
    }
    return pd.read_csv(FOLDER / f"{name}.csv", dtype=types, parse_dates=catalogue["dates"][name])
