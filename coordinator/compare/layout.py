"""Lines up the sites' columns by name. A column that a site lacks, or holds otherwise, is a finding."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from coordinator.compare.finding import Finding, Kind
from coordinator.compare.wording import Voice
from protocol.messages.columns import match_key
from protocol.messages.schema import Declared, Schema

_HELD = {"number": "numbers", "category": "text"}


@dataclass(frozen=True)
class Column:
    """A column as most sites hold it. `declared` has only the sites that hold it so, or hold it empty."""

    name: str
    is_number: bool
    declared: dict[str, Declared]


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    findings: list[Finding]
    labels: dict[str, str]  # the columns that no site measures, and why


def is_empty(declared: Declared) -> bool:
    return declared.kind == "label" and declared.note == "too few values"


def line_up(schemas: Mapping[str, Schema], ignored: Collection[str]) -> Layout:
    by_name: dict[str, dict[str, Declared]] = defaultdict(dict)
    for site, schema in schemas.items():
        for each in schema.columns:
            if match_key(each.name) not in ignored:
                by_name[match_key(each.name)][site] = each
    layout = Layout([], _absences(list(by_name.values()), list(schemas)), {})
    for by_site in by_name.values():
        first = next(iter(by_site.values()))
        kinds = {site: _HELD[each.kind] for site, each in by_site.items() if each.kind != "label"}
        if not kinds:
            layout.labels[first.name] = getattr(first, "note", "")
            continue
        usual = next(iter(_camps(kinds)))
        kept = {site: each for site, each in by_site.items() if kinds.get(site) == usual or is_empty(each)}
        layout.columns.append(Column(first.name, usual == "numbers", kept))
        units = {site: unit for site, each in kept.items() if (unit := getattr(each, "unit", None))}
        advice = " A stray word, or another decimal mark?"
        layout.findings.extend(dissent(first.name, "kind", kinds, "Holds {} {}, but {} {}." + advice))
        layout.findings.extend(unit_dissent(first.name, units))
    return layout


def unit_dissent(column: str, units: Mapping[str, str]) -> list[Finding]:
    spellings = {_unit_key(unit): unit for unit in units.values()}
    written = {site: spellings[_unit_key(unit)] for site, unit in units.items()}
    return dissent(column, "unit", written, "Written in {} {}, and in {} {}. Convert it?")


def dissent(column: str, kind: Kind, states: Mapping[str, str], sentence: str) -> list[Finding]:
    """The sites whose state is not the commonest. Where two states are as common, nobody is blamed."""
    camps = list(_camps(states).items())
    findings = []
    for state, sites in camps[1:]:
        usual, most = camps[0]
        voices = [Voice.between(sites, most)] if len(sites) == len(most) else map(Voice.blaming, sites)
        for voice in voices:
            text = sentence.format(state, voice.here, usual, voice.there)
            findings.append(Finding(voice.site, column, kind, text, voice.sites))
    return findings


def _camps(states: Mapping[str, str]) -> dict[str, list[str]]:
    """The sites in each state, commonest first."""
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
    findings = []
    lacked: dict[str, list[str]] = defaultdict(list)
    spare: dict[str, list[str]] = defaultdict(list)
    for by_site in columns:
        name, lacking = next(iter(by_site.values())).name, [site for site in sites if site not in by_site]
        if len(lacking) == len(by_site):
            voice = Voice.between(lacking, list(by_site))
            text = f"Absent {voice.here}, but present {voice.there}."
            findings.append(Finding(None, name, "column", text, voice.sites))
        elif len(lacking) < len(by_site):
            for site in lacking:
                lacked[site].append(name)
        else:
            for site in by_site:
                spare[site].append(name)
    for site in sites:
        for name in lacked[site]:
            only_pair = len(lacked[site]) == len(spare[site]) == 1
            other = next(iter(get_close_matches(name, spare[site], 1, 0 if only_pair else 0.6)), None)
            text = "Absent here, but present elsewhere."
            if other:
                spare[site].remove(other)
                text += f" Is it called {other} here?"
            findings.append(Finding(site, name, "column", text, (site,), other))
        text = "Present here, but absent at most sites."
        findings += [Finding(site, name, "column", text, (site,)) for name in spare[site]]
    return findings
