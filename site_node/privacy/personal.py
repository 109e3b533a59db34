"""Spots a column whose values point to people, by its name or by the values that would be named."""

import re
from collections.abc import Sequence

from site_node.tables.looks.identifiers import name_words

_PERSON = (
    "person|patient|subject|participant|customer|client|member|user|employee|student|owner|holder|"
    "cardholder|payer|payee|sender|recipient|beneficiary|doctor|physician|surgeon|nurse|clinician|"
    "author|driver|guest|passenger|tenant|borrower|applicant|mother|father|parent|spouse"
)
# A name's last words say what the column is: customer_email is personal, and customer_type is not.
_CONTACT = (
    r"(tele|cell ?|mobile ?)?phone|tel|fax|msisdn|iban|ssn|mrn|nhs|passport|"
    r"(account|acct|card|mobile|social security|insurance|licen[cs]e) ?(no|nr|num|number)"
)
_PERSONAL_NUMBER = re.compile(rf"(.* )?({_CONTACT})( ?(no|nr|num|number))?( \d+)?")
_PERSONAL_TEXT = re.compile(
    rf"(.* )?(e ?mail|address|street|post ?code|postal code|zip( ?code)?|ip|login|initials|account|"
    rf"(sur|fore|nick|vor|nach|first ?|last ?|full ?|given ?|family ?|middle ?|maiden ?)name|"
    rf"({_PERSON})( ?name)?|[a-z]+ed by)( \d+)?|name|nom|nombre"
)
_NAMES_SOMEONE = re.compile(
    r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}"  # an e-mail address
    r"|\b[A-Z]{2}\d\d(?: ?[A-Z0-9]){7,26}(?: ?\d){3}"  # an IBAN
    r"|^\+?\(?\d(?:[ ()./-]{0,3}\d){8,}$"  # a phone, card or account number
    r"|^(?:\d{1,3}\.){3}\d{1,3}$"  # a network address
    r"|^(?:Mrs?|Ms|Miss|Dr|Prof|Herr|Frau|Mme)\.? [A-Z]"
)
_WITH_INITIAL = re.compile(r"([A-Z]\. ?)+[^\W\d]{2,}|[^\W\d]{2,},? ([A-Z]\. ?)+")
_GIVEN_NAMES = frozenset(
    """
    adam ahmed aisha alan alex alexander ali alice amanda amy ana andrea andreas andrew angela ann anna anne
    anthony antonio barbara ben bob brian carlos carol catherine charles chen chris christopher claire daniel
    dave david deborah diana dmitri donald edward elena elizabeth emily emma eric erik eva eve fatima frank
    george giulia giuseppe grace hannah hans helen henry hiroshi ivan jack james jan jane jason jean jennifer
    jessica john jonathan jorge jose joseph juan julia karen kevin lars laura linda lisa lucy luis marco
    margaret maria marie mark martin mary matthew michael michelle miguel mohammed muhammad nancy nicole
    olga oliver olivia omar patricia paul pedro peter pierre priya rachel rahul raj rebecca richard robert
    sandra sara sarah simon sofia sophie stefan stephen steven susan thomas tom wei william yuki
    """.split()  # noqa: SIM905
)
_FEWEST_DIGITS = 1e5


def is_personal_text(name: str, values: Sequence[str]) -> bool:
    """One address among the values is enough. People's names are less sure, so it takes a third."""
    words = name_words(name)
    answers = len(values) == 2 and max(map(len, values)) <= 5  # as in has_email: yes, no
    if not answers and (_PERSONAL_TEXT.fullmatch(words) or _PERSONAL_NUMBER.fullmatch(words)):
        return True
    return any(map(_NAMES_SOMEONE.search, values)) or 3 * sum(map(_is_a_name, values)) > max(len(values), 3)


def is_personal_number(name: str, typical: float) -> bool:
    """A phone or account number, which is long, unlike the count in calls_by_phone."""
    return abs(typical) >= _FEWEST_DIGITS and bool(_PERSONAL_NUMBER.fullmatch(name_words(name)))


def _is_a_name(value: str) -> bool:
    words = re.split(r"[ ,._]+", value.casefold())
    is_given = len(words) <= 3 and not _GIVEN_NAMES.isdisjoint(words[: 1 + ("," in value)])
    return is_given or bool(_WITH_INITIAL.fullmatch(value))
