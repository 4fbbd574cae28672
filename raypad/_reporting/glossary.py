"""The terms of one page. Each links to its definition, and is spelt out where it first appears."""

import html
import re
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import NamedTuple

import yaml
from markupsafe import Markup, escape

# In a page's HTML, no term is looked for in code, a link, a tag, or what a message quotes.
_NOT_PROSE = r"<code>.*?</code>|<a .*?</a>|<[^>]*>|`[^`]*`|(?<!\w)&#39;.*?&#39;"


class Term(NamedTuple):
    """`meaning` is short enough for brackets, and `{}` in it is the number in a term such as BPCER20.

    A term that `is_plain_word` is linked only the first time.
    """

    name: str
    meaning: str
    definition: str
    pattern: str = ""

    @property
    def anchor(self) -> str:
        return f"term-{self.name.lower().replace(' ', '-')}"

    @property
    def is_plain_word(self) -> bool:
        return self.name[1:].islower()

    def written_as(self) -> str:
        return self.pattern or (f"(?i:{self.name})s?" if self.is_plain_word else self.name)


@cache
def _terms_by_page() -> dict[str, list[Term]]:
    text = resources.files(__package__).joinpath("templates/terms.yaml").read_bytes()
    return {page: [Term(**fields) for fields in terms] for page, terms in yaml.safe_load(text).items()}


class Glossary:
    """It remembers what the page has spelt out so far, so it must be given the page's text in order."""

    def __init__(self, template: str) -> None:
        self.terms = _terms_by_page()[template]
        alternatives = [f"(?P<term{number}>{term.written_as()})" for number, term in enumerate(self.terms)]
        # Not within a longer name, a flag or a path.
        self._any_term = rf"(?<![\w/.-])(?:{'|'.join(alternatives)})(?![\w/-]|\.\w)"
        self._spelt_out: set[str] = set()
        self.leave_alone([])

    def leave_alone(self, names: Iterable[str]) -> None:
        """A user's name for a model or a slice stays as it is, even if a term is part of it."""
        clashing = [str(escape(name)) for name in names if re.search(self._any_term, name)]
        skipped = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(clashing, key=len, reverse=True)]
        self._search = re.compile("|".join([_NOT_PROSE, *skipped, self._any_term]), re.DOTALL)

    def explained(self, prose: str) -> Markup:
        """With its terms linked, and each new one followed by its meaning."""
        return Markup(self._search.sub(self._explained, escape(prose)))

    def linked(self, text: str) -> Markup:
        """With its terms linked. It is for text with no room for their meanings, which `key` then gives."""
        return Markup(self._search.sub(self._linked, escape(text)))

    def key(self, texts: Iterable[str]) -> list[Markup]:
        """The meanings of the new terms in the texts of a table, a figure or a list."""
        entries = []
        for match in self._search.finditer(escape("\n".join(texts))):
            if meaning := self._meaning_if_new(match):
                entries.append(Markup(f"{self._link(match)}: {meaning}."))
        return entries

    def _explained(self, match: re.Match[str]) -> str:
        if meaning := self._meaning_if_new(match):
            return f"{self._link(match)} ({meaning})"
        return self._linked(match)

    def _linked(self, match: re.Match[str]) -> str:
        term = self._term(match)
        return self._link(match) if term and not term.is_plain_word else match[0]

    def _term(self, match: re.Match[str]) -> Term | None:
        return self.terms[int(match.lastgroup.removeprefix("term"))] if match.lastgroup else None

    def _link(self, match: re.Match[str]) -> str:
        term = self._term(match)
        return f'<a class="term" href="#{term.anchor}">{match[0]}</a>' if term else match[0]

    def _meaning_if_new(self, match: re.Match[str]) -> str | None:
        term = self._term(match)
        if term is None:
            return None
        numbers = re.findall(r"[\d/]+", match[0])
        meaning = term.meaning.format(*numbers)
        if meaning in self._spelt_out:
            return None
        self._spelt_out.add(meaning)
        return html.escape(meaning)
