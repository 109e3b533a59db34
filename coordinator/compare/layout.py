"""Lines up the sites' columns by name. A column that a site lacks, or holds otherwise, is a finding."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from coordinator.compare.finding import Finding, Kind
from coordinator.compare.wording import Voice
from protocol.messages.columns import match_key
from protocol.messages.schema import DATES, LOOKS, PERSONAL, TOO_FEW, Declared, Schema


@dataclass(frozen=True)
class Column:
    """A column as most sites hold it. `declared` has only the sites that hold it so, or hold it empty."""

    name: str
    key: str
    is_number: bool
    declared: dict[str, Declared]


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    findings: list[Finding]
    labels: dict[str, str]  # the columns that most sites do not measure, and why


def is_empty(declared: Declared) -> bool:
    return declared.kind == "label" and declared.note == TOO_FEW


def line_up(schemas: Mapping[str, Schema], ignored: Collection[str], optional: Collection[str]) -> Layout:
    by_name: dict[str, dict[str, Declared]] = defaultdict(dict)
    for site, schema in schemas.items():
        for each in schema.columns:
            if (key := match_key(each.name)) not in ignored:
                by_name[key][site] = each
    needed = [each for key, each in by_name.items() if key not in optional and not _identifies(each)]
    layout = Layout([], _absences(needed, list(schemas)), {})
    for key, by_site in by_name.items():
        name = next(iter(by_site.values())).name
        filled = {site: each for site, each in by_site.items() if not is_empty(each)}
        notes = [each.note for each in (filled or by_site).values() if each.kind == "label"]
        if len(notes) > len(filled) / 2:
            layout.labels[name] = notes[0]
            continue
        if len(by_site) < len(schemas) / 4:
            layout.labels[name] = "few sites have it"
            continue
        kinds = {site: _held(each) for site, each in filled.items()}
        usual = next(iter(_camps({site: kinds[site] for site in filled if filled[site].kind != "label"})))
        kept = {site: each for site, each in by_site.items() if kinds.get(site, usual) == usual}
        layout.columns.append(Column(name, key, usual == "numbers", kept))
        sentence = "Holds {} {}, but {} {}. Stray words, or another format?"
        layout.findings.extend(_dissent(name, "kind", kinds, sentence))
        layout.findings.extend(unit_dissent(name, {site: getattr(kept[site], "unit", None) for site in kept}))
    return layout


def _identifies(by_site: Mapping[str, Declared]) -> bool:
    """Such a column is absent from a schema where the site keeps it back, or has it as its id."""
    notes = {getattr(each, "note", "") for each in by_site.values()}
    return notes <= {LOOKS["id"], LOOKS["counter"], PERSONAL}


def unit_dissent(column: str, units: Mapping[str, str | None]) -> list[Finding]:
    """Of the sites whose cells name a unit."""
    keys = {site: _unit_key(unit) for site, unit in units.items() if unit}
    spellings = {key: str(units[site]) for site, key in reversed(keys.items())}
    written = {site: spellings[key] for site, key in keys.items()}
    return _dissent(column, "unit", written, "Written in {} {}, but in {} {}. Not converted?")


def _held(declared: Declared) -> str:
    if declared.kind == "number" or getattr(declared, "numeric", False):
        return "numbers"
    return "dates" if getattr(declared, "note", "") == DATES else "text"


def _dissent(column: str, kind: Kind, states: Mapping[str, str], sentence: str) -> list[Finding]:
    """The sites whose state is not the commonest. Where two states are as common, nobody is blamed."""
    camps, findings = _camps(states), []
    for state, sites in list(camps.items())[1:]:
        usual, most = next(iter(camps.items()))
        voices = [Voice.between(sites, most)] if len(sites) == len(most) else map(Voice.blaming, sites)
        for voice in voices:
            text = sentence.format(state, voice.here, usual, voice.there)
            findings.append(Finding(voice.site, column, kind, text, voice.sites, picture=camps))
    return findings


def _camps(states: Mapping[str, str]) -> dict[str, list[str]]:
    camps = defaultdict(list)
    for site, state in states.items():
        camps[state].append(site)
    return dict(sorted(camps.items(), key=lambda camp: -len(camp[1])))


def _unit_key(unit: str) -> str:
    """So that lb, LB and lbs agree, but not m and ms."""
    key = "".join(unit.casefold().split()).strip("°º.")
    return key.removesuffix("s") if len(key) > 2 else key


def _absences(columns: Sequence[Mapping[str, Declared]], sites: Sequence[str]) -> list[Finding]:
    """A site that lacks one column and has a spare one has most likely renamed it."""
    halves = []
    lacked, spare = (defaultdict[str, dict[str, Finding]](dict) for _ in range(2))
    for by_site in columns:
        name = next(iter(by_site.values())).name
        states = {site: "present" if site in by_site else "absent" for site in sites}
        for each in _dissent(name, "column", states, "This column is {} {}, but {} {}."):
            if each.site is None:
                halves.append(each)
            else:
                (spare if each.site in by_site else lacked)[each.site][name] = each
    for site, own in lacked.items():
        only_pair = len(own) == len(spare[site]) == 1
        for name, each in own.items():
            for other in get_close_matches(name, list(spare[site]), 1, 0 if only_pair else 0.6):
                del spare[site][other]
                own[name] = replace(
                    each, text=f"{each.text} Is it called {other} here?", other_columns=(other,)
                )
    return [*(each for own in (*lacked.values(), *spare.values()) for each in own.values()), *halves]
