"""The gross findings that `fit` and `top` remark on. They come from the means and deviations that those jobs
have already asked for, so they cost no pass over the rows, and no site publishes anything for them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from coordinator.compare.finding import Finding, Kind
from coordinator.compare.layout import unit_dissent
from coordinator.compare.units import SD_PER_SPREAD, Shape, other_unit
from coordinator.compare.wording import Voice, about, quoted
from protocol.listing import some_of
from protocol.messages.columns import ColumnSummary, match_key

BySite = Mapping[str, ColumnSummary]

_MOST_REMARKS = 5
_FEWEST_CELLS = 10
_FAR = 4  # standard deviations, within sites and between them
_OTHER_CAUSES = 'Another unit, another column, or a code for "unknown"?'
_ADVICE = "`farflung compare` tells more."


def gross_remarks(columns: Sequence[BySite]) -> list[str]:
    found: dict[tuple[str | None, str], Finding] = {}
    for by_site in columns:
        name = next(iter(by_site.values())).name
        written = unit_dissent(name, {site: each.unit for site, each in by_site.items()})
        for each in (*written, *_far_levels(name, by_site), *_other_codes(name, by_site)):
            found.setdefault((each.site, name), each)
    remarks = [f"Check {each}" for each in sorted(found.values(), key=lambda each: each.kind != "unit")]
    if (more := len(remarks) - _MOST_REMARKS) > 0:
        return [*remarks[:_MOST_REMARKS], f"{more:,} more look wrong. {_ADVICE}"]
    return [*remarks[:-1], *(f"{last} {_ADVICE}" for last in remarks[-1:])]


def _far_levels(name: str, by_site: BySite) -> Iterator[Finding]:
    sites = {site: each for site, each in by_site.items() if each.count >= _FEWEST_CELLS}
    if len(sites) == 2:
        (first, one), (second, other) = sites.items()
        ways = [
            (one, other, Voice.between([first], [second])),
            (other, one, Voice.between([second], [first])),
        ]
        found = [
            each
            for own, usual, voice in ways
            for each in _far(name, own, usual.mean, usual.deviation, 0, voice)
        ]
        yield from found[:1]
    elif sites:
        mean = median(each.mean for each in sites.values())
        deviation = median(each.deviation for each in sites.values())
        between = 1.5 * median(abs(each.mean - mean) for each in sites.values())
        for site, each in sites.items():
            yield from _far(name, each, mean, deviation, between, Voice.blaming(site))


def _far(
    name: str, own: ColumnSummary, mean: float, deviation: float, between: float, voice: Voice
) -> Iterator[Finding]:
    gap = abs(own.mean - mean)
    # A share p of stray cells moves the mean by about √p of the deviation. A few are for the job to find.
    strays = max(own.deviation, deviation) * max(0.06, 4 / own.count) ** 0.5
    if not deviation or gap <= max(2 * between, strays):
        return
    here, there = (
        Shape(level, sd / SD_PER_SPREAD, sd * (0.05 + 1 / own.count) ** 0.5, 0.15)
        for level, sd in ((own.mean, own.deviation), (mean, deviation))
    )
    guess = other_unit(here, there) if own.deviation else None
    is_constant = own.deviation < deviation / 20
    if guess or gap > _FAR * max(between, deviation / 2 if is_constant else deviation):
        kind: Kind = "unit" if guess else "level"
        levels = (
            f"{about(own.mean, own.deviation)} {voice.here}, against {about(mean, deviation)} {voice.there}"
        )
        text = f"About {levels}. {guess or _OTHER_CAUSES}"
        yield Finding(voice.site, name, kind, text, voice.sites)


def _other_codes(name: str, by_site: BySite) -> Iterator[Finding]:
    """A site that names none of the values that most sites name."""
    named = {site: {match_key(level): level for level in each.levels} for site, each in by_site.items()}
    counts = Counter(key for levels in named.values() for key in levels)
    usual = {
        key: level for own in named.values() for key, level in own.items() if counts[key] > len(named) / 2
    }
    for site, own in named.items():
        if len(own) > 1 and len(usual) > 1 and not own.keys() & usual.keys():
            here, there = (some_of([*map(quoted, each.values())], 3) for each in (own, usual))
            text = f"Holds {here} here, against {there} elsewhere. Coded differently?"
            yield Finding(site, name, "codes", text, (site,))
