"""The files of Stata, SAS and SPSS, with their value labels and their dates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .columns import tidy_typed_table
from .request import Request


@dataclass(frozen=True)
class Format:
    """In these files a date is a number, and only its display format says that it is one."""

    function: str
    """pyreadstat's reader. Its own dates are not used: it knows few formats, and misreads some."""
    origin: str
    seconds: Mapping[str, float]
    """By the pattern of a display format of dates, the seconds in one unit of their numbers."""

    def __call__(self, source: str, request: Request) -> pd.DataFrame:
        import pyreadstat

        read = getattr(pyreadstat, self.function)
        table, about = read(source, encoding=request.encoding, disable_datetime_conversion=True)
        for name, shown in about.original_variable_types.items():
            for pattern, unit in self.seconds.items():
                if re.fullmatch(pattern, shown or "", re.IGNORECASE):
                    elapsed = np.round(table[name].to_numpy(np.float64) * (1000 * unit))
                    table[name] = np.datetime64(self.origin) + elapsed.astype("timedelta64[ms]")
        for name, labels in about.variable_value_labels.items():
            table[name] = _labelled(table[name], labels, request)
        return tidy_typed_table(table, request)


def _labelled(codes: pd.Series, labels: dict[Any, str], request: Request) -> pd.Series:
    """Numbers that all have labels are a factor, in the order of the numbers."""
    missing = [code for code, label in labels.items() if label in request.na]
    codes = codes.mask(codes.isin([*missing, *request.na, *request.missing_numbers]))
    used = sorted(codes.dropna().unique())
    if not used or not all(code in labels for code in used):
        return codes
    levels = list(dict.fromkeys(labels[code] for code in used))
    return codes.map({code: labels[code] for code in used}).astype(pd.CategoricalDtype(levels))


_SAS_DATES = (
    r"(DATE|DAY|DOWNAME|JUL(DAY|IAN)|MON(NAME|TH|YY)|QTRR?|YEAR|YYMON|MINGUO|NENGO|H(EB)?DATE"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|WEEKDAY|(YY)?WEEK[UVW]"
    r"|([BE]|IS)8601DA|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX))[\d.]*"
)
_SAS_MOMENTS = (
    r"(DATE(TIME|AMPM)|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|MDYAMPM|([BE]|IS)8601(D[NTXZ]|LX)"
    r"|NLDATM[A-Z]*|[A-Z]{3}DFDT)[\d.]*"
)
_SPSS_DATES = r"([AEJS]?DATE|(Q|MO|WK)YR|DATETIME|YMDHMS)[\d.]*"
STATA = Format("read_dta", "1960-01-01", {r"%-?t?d.*": 86_400, r"%-?tc.*": 0.001})
SAS = Format("read_sas7bdat", "1960-01-01", {_SAS_DATES: 86_400, _SAS_MOMENTS: 1})
SAS_TRANSPORT = replace(SAS, function="read_xport")
SPSS = Format("read_sav", "1582-10-14", {_SPSS_DATES: 1})
