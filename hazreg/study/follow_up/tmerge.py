"""(start, stop] rows from a baseline table and tables of visits or events.

Each operation first cuts the rows at its times. The new columns are then read off the final rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import IntArray
from ...core.errors import HazregError, listing, warn
from ...core.surv import name_rows
from ...formula.syntax import Constant, Name, Node
from ...formula.table import Table
from ...formula.values import Value
from .columns import build_frame, censored_unless, no_event, stacked
from .intervals import in_order, moments, same_time
from .reading import identify
from .timeline import (
    BOUNDARY,
    EARLY,
    GAP,
    LATE,
    LEADING,
    PLACES,
    WITHIN,
    Timeline,
    covariate_column,
    event_column,
    has_event,
)
from .updates import (
    Operation,
    Records,
    Updates,
    evaluate,
    parse_column,
    parse_operations,
    require_alike,
)


def tmerge(
    data1: Any,
    data2: Any = None,
    /,
    *,
    id: str,
    tstart: str | float | None = None,
    tstop: str | float | None = None,
    origin: str | None = None,
    delay: float = 0,
    na_rm: bool = True,
    events: Sequence[str] | None = None,
    **columns: str | Sequence[str],
) -> Any:
    """Build (start, stop] rows from a baseline table and a table of visits or events, as in R.

    The first call sets each subject's follow-up. Later calls take its result, and add columns.

    Args:
        data1: A row for each subject, or (start, stop] rows with the columns `tstart` and `tstop`.
        data2: The table in which times and values are found. By default `data1`.
        id: The column that identifies subjects in both tables.
        tstart: In the first call, when follow-up starts: a column or expression of `data2`.
            Default 0. Several rows for a subject give follow-up with gaps.
        tstop: In the first call, when follow-up ends. By default the time of the first new
            column, if that is ``event(time, status)``.
        origin: If times are dates, the column of `data1` with each subject's date of time 0. Times
            are then days since that date. Later calls remember it.
        delay: How long after it is measured a covariate changes. Values from the start of
            follow-up or before are not delayed.
        na_rm: Whether to skip missing values, so that the last known one is carried forward.
        events: Which columns of `data1` are events, which belong to the end of a row and are not
            copied when it is split. Needed only for rows that `tmerge` did not make as they are.
        **columns: Each new column's name and operation, as text, or a list of operations to pool.
            ``"tdc(time, value, init)"`` is a covariate that takes each value from its time on, and
            before that `init`: a constant or a column of `data1`, by default missing. Without a
            value it goes from 0 to 1. ``"event(time, value)"`` marks the row that ends at that
            time. For labels, `init` is the one that means no event: by default a factor's first
            level, or "censor". ``"cumtdc(...)"`` and ``"cumevent(...)"`` add the values up.

    Returns:
        A DataFrame of the library of `data1`, with its columns, `tstart`, `tstop` and the new ones.
        `tcount` tells where the times fell. Lost events and unknown subjects give a warning.

    Examples:
        >>> import hazreg
        >>> visits = hazreg.datasets.load("pbcseq")
        >>> patients = visits.drop_duplicates("id")
        >>> rows = hazreg.tmerge(
        ...     patients[["id"]], patients, id="id", death="event(futime, status == 2)"
        ... )
        >>> hazreg.tmerge(rows, visits, id="id", bili="tdc(day, bili)").head(3)
           id  tstart  tstop  death  bili
        0   1     0.0  192.0  False  14.5
        1   1   192.0  400.0   True  21.3
        2   2     0.0  182.0  False   1.1

    References:
        Therneau, Crowson and Atkinson, Using time dependent covariates and time dependent
        coefficients in the Cox model, a vignette of R's survival.
    """
    delay, na_rm = options.number("delay", delay, 0), options.flag("na_rm", na_rm)
    operations = {name: parse_operations(name, given) for name, given in columns.items()}
    base = Table(data1)
    second = base if data2 is None else Table(data2)
    if not isinstance(id, str) or not len(base):
        raise HazregError("tmerge needs a first table with rows, and a column's name as id.")
    is_first = tstart is not None or tstop is not None or not {"tstart", "tstop"} <= {*base.names}
    past = {} if is_first else _history(data1)
    events = _event_columns(base, events, past, is_first)
    origin = past.get("origin") if origin is None else origin
    subject, ids = identify(base, id)
    matched = ids.get_indexer(second.column(id))
    if len(second) and (matched < 0).all():
        raise HazregError(
            f"No {id} of the second table is in the first. They begin {listing(ids[:3].tolist())} "
            f"in the first, and {listing(second.column(id)[:3].tolist())} in the second."
        )
    records = Records(second, matched, _origins(origin, base, subject))
    if is_first:
        line = _follow_up(base, ids, records, tstart, tstop, operations)
    else:
        start, stop = base.value("tstart").numbers(), base.value("tstop").numbers()
        order, start = in_order(subject, start, stop, ids)
        line = Timeline(subject[order], start, stop[order], order)
    entry = line.start[np.diff(line.subject, prepend=-1) > 0]
    followed = np.bincount(line.subject, line.stop - line.start)

    found, counts = {}, {}
    for name, pooled in operations.items():
        _refuse_clash(name, pooled[0], base, events, (id, "tstart", "tstop"))
        updates = records.updates(pooled, na_rm, entry, followed, delay)
        keys, at = line.locate(updates.moments, followed)
        updates, place = updates.moved_to(keys), line.place(keys, at)
        if pooled[0].is_event:
            updates = _as_events(name, pooled[0], updates, place, base, events)
        tied = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
        line = line.cut(at[inside := (place == WITHIN) & ~tied], keys.imag[inside])
        tally = [*np.bincount(place, minlength=len(PLACES)).tolist(), int(tied.sum())]
        counts[name] = [*tally, updates.n_unmatched]
        _report_losses(name, pooled[0], updates, place, ids)
        found[name] = updates

    new: dict[str, Any] = {"tstart": line.start, "tstop": line.stop}
    for name in events:
        ends_row = line.stop == base.value("tstop").numbers()[line.source]
        new[name] = censored_unless(base.column(name), line.source, ends_row)
    for name, (operation, *_) in operations.items():
        if operation.is_event:
            earlier = new[name] if name in events else None
            new[name] = event_column(name, operation, found[name], line, earlier)
        else:
            new[name] = covariate_column(name, operation, found[name], line, base)
    result = build_frame(base, list(base.names), line.source, new)
    added = [name for name, pooled in operations.items() if pooled[0].is_event]
    history = {
        "columns": list(result.columns),
        "events": list(dict.fromkeys([*events, *added])),
        "origin": origin,
        "tcount": [*past.get("tcount", []), *map(list, counts.items())],
    }
    result.attrs = {"tmerge": history}
    return result


def tcount(rows: Any) -> pd.DataFrame:
    """Count where the times that `tmerge` was given fell, as R's attribute ``tcount`` does.

    Args:
        rows: A result of `tmerge`.

    Returns:
        A row for each column that was added. Times are `early`, `late` or in a `gap` of follow-up;
        `within` an interval; on the `boundary` of two; or at the `leading` or `trailing` end of
        follow-up. `tied` counts repeats of a subject and time, and `missid` unknown subjects.

    Examples:
        >>> import hazreg
        >>> myeloid = hazreg.datasets.load("myeloid")
        >>> rows = hazreg.tmerge(myeloid, id="id", tstop="futime", transplant="tdc(txtime)")
        >>> int(hazreg.tcount(rows).loc["transplant", "within"])
        363

    References:
        Therneau and Grambsch (2000), Modeling Survival Data, section 3.7.
    """
    if not (history := _history(rows)):
        raise HazregError("tcount needs a table as tmerge returned it.")
    names = [name for name, _ in history["tcount"]]
    counts = [tally for _, tally in history["tcount"]]
    return pd.DataFrame(counts, names, [*PLACES, "tied", "missid"])


def _history(rows: Any) -> dict[str, Any]:
    return getattr(rows, "attrs", {}).get("tmerge", {})


def _event_columns(base: Table, given: Any, past: dict[str, Any], is_first: bool) -> list[str]:
    if is_first:
        if given:
            raise HazregError("events is for rows that already have tstart and tstop.")
        return []
    if given is None:
        unknown = [name for name in base.names if name not in past.get("columns", ())]
        if unknown:
            raise HazregError(
                f"tmerge did not make the columns {listing(unknown)}, or the table has been "
                "changed since. When a row is split, covariates are copied and events are not. "
                f"List all columns of events, as in events={past.get('events', ['status'])!r}, or "
                "pass events=[] if there are none."
            )
        given = [name for name in past["events"] if name in base.names]
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if base.value(name).kind not in ("number", "logical", "factor"):
            raise HazregError(
                f"The events {name} must be numbers, booleans, or a categorical whose first level "
                "means no event."
            )
    return names


def _origins(origin: str | None, base: Table, subject: IntArray) -> Value | None:
    if origin is None:
        return None
    value = evaluate(parse_column("origin", origin, base), base)
    if value.kind != "date":
        raise HazregError(f"origin must hold dates. If they are text, write 'as.Date({origin})'.")
    if (absent := value.missing()).any():
        raise HazregError(f"The origin {origin} is missing in {name_rows(absent, base.index)}.")
    dates = np.empty(subject.max() + 1)
    dates[subject] = value.data
    if (dates[subject] != value.data).any():
        raise HazregError(f"The origin {origin} must be the same in all of a subject's rows.")
    return replace(value, data=dates)


def _follow_up(
    base: Table,
    ids: pd.Index,
    records: Records,
    tstart: Any,
    tstop: Any,
    operations: dict[str, list[Operation]],
) -> Timeline:
    """The intervals that the first call sets."""
    if len(ids) < len(base):
        raise HazregError(
            "In the first call, the first table needs one row for each subject. Pass repeated "
            "visits as the second table, or give (start, stop] rows the columns tstart and tstop."
        )
    for keyword, given in (("tstart", tstart), ("tstop", tstop)):
        if given is None and keyword in base.names:
            raise HazregError(
                f"The first table has a column {keyword}. Pass {keyword}={keyword!r}, or rename it."
            )
    end = _end(operations) if tstop is None else parse_column("tstop", tstop, records.table)
    used = records.subject >= 0
    subject, stop = records.subject[used], records.times(end)[used]
    if (absent := np.bincount(subject, minlength=len(ids)) == 0).any():
        raise HazregError(
            f"The second table has no follow-up for the subjects {listing(ids[absent].tolist())}. "
            "Add them to it, or leave them out of the first."
        )
    if not used.all() and not operations:
        warn(f"{np.count_nonzero(~used):,} rows of the second table match no subject of the first.")
    if tstart is None:  # A subject's rows follow one another from time 0.
        keys = np.sort(moments(subject, stop), kind="stable")
        repeats = (np.diff(keys.real) == 0) & same_time(keys.imag[1:], keys.imag[:-1], np.inf)
        keys = keys[np.append(True, ~repeats)]
        subject, stop = keys.real.astype(np.int64), keys.imag
        start = np.where(np.diff(subject, prepend=-1) != 0, 0.0, np.roll(stop, 1))
    else:
        start = records.times(parse_column("tstart", tstart, records.table))[used]
    order, start = in_order(subject, start, stop, ids)
    return Timeline(subject[order], start, stop[order], subject[order])


def _end(operations: dict[str, list[Operation]]) -> Node:
    # A list of events without a status does not say how long anyone was followed without one.
    match next(iter(operations.values()), None):
        case [Operation("event", time, Node() as status, _)] if any(status.names()):
            return time
    raise HazregError(
        "The first call must say when follow-up ends. Pass tstop, or begin with a column such as "
        "death='event(futime, status)'."
    )


def _refuse_clash(
    name: str, operation: Operation, base: Table, events: list[str], reserved: Sequence[str]
) -> None:
    if name in reserved or (name in events and operation.kind != "event"):
        raise HazregError(f"The column {name} cannot be replaced. Choose another name.")
    if name not in base.names or name in events:
        return
    source = operation.value if operation.is_event else operation.init
    if source is None or name not in source.names():
        keep = (
            ""
            if operation.is_event
            else f" To use it until the first update, add init={Name(name).text}."
        )
        raise HazregError(
            f"The first table has a column {name} already. Drop it, or choose another name.{keep}"
        )


def _as_events(
    name: str,
    operation: Operation,
    updates: Updates,
    place: IntArray,
    base: Table,
    events: list[str],
) -> Updates:
    """`updates` with the level that means no event first."""
    values, init = updates.values, operation.init
    is_factor = isinstance(values.dtype, pd.CategoricalDtype)
    if init is not None:
        if not is_factor or not isinstance(init, Constant) or not isinstance(init.value, str):
            raise HazregError(f"In {name}, init is for labelled events: the label of no event.")
        blank = pd.Series([init.value])
    elif name in events:
        blank = no_event(base.column(name))
        require_alike([blank, values], name)
    else:
        if is_factor and ((values.cat.codes == 0) & np.isin(place, (WITHIN, BOUNDARY))).any():
            first = values.cat.categories[0]
            warn(
                f"The first level of {name}, {first!r}, means no event, yet it occurs during "
                f"follow-up. Name the label that means no event, as in init={first!r} or, if that "
                "is an event, init='censor'."
            )
        return updates
    values = stacked([blank, values])[1:].reset_index(drop=True)
    if is_factor and "censor" in values.cat.categories[1:] and not (values == "censor").any():
        values = values.cat.set_categories(values.cat.categories.drop("censor"))
    return updates._replace(values=values)


def _report_losses(
    name: str, operation: Operation, updates: Updates, place: IntArray, ids: pd.Index
) -> None:
    keys, losses = updates.moments, []
    if updates.n_unmatched:
        losses.append(f"{updates.n_unmatched:,} whose subject is not in the first table")
    if updates.n_undated:
        losses.append(f"{updates.n_undated:,} with a value but no time")
    if operation.is_event:
        if updates.n_blank:
            losses.append(f"{updates.n_blank:,} with a time but no value, which count as no event")
        happened, outside = has_event(updates.values), np.isin(place, (EARLY, LATE, GAP, LEADING))
        faults = {"outside follow-up": outside}
        if operation.kind == "event":
            followed = np.append(keys[1:] == keys[:-1], False)[: len(keys)]
            faults["replaced by a later row with the same time"] = followed & ~outside
        for fault, rows in faults.items():
            if len(lost := keys.real[rows & happened].astype(np.int64)):
                whose = listing(ids[np.unique(lost)].tolist(), 5)
                losses.append(f"{len(lost):,} with an event {fault} (id {whose})")
    if losses:
        warn(f"Some rows were not used for {name}: {'; '.join(losses)}. See hazreg.tcount().")
