"""Why something happened, as data. Code acts on a reason's parts, and never parses its English."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

UNSORTED = "unsorted"
"""The code of text that came without parts. All of it counts as quoted."""
LEFT_OUT = "..."


class Statement(NamedTuple):
    code: str
    """A stable name for the kind of thing that happened, such as `rate-limit`."""
    sentence: str
    """Our own words. They may hold names, counts and error sizes, but no row, answer or reply."""
    quote: str = ""
    """What it quotes from rows or from a server. `--without-rows` leaves this out."""
    advice: str = ""
    """What the user can do about it, again in our own words."""


def _after(text: str, mark: str, more: str) -> str:
    """What starts on a line of its own, such as the end of a log, needs no space or semicolon."""
    if more.startswith("\n"):
        mark = mark.strip("; ")
    return f"{text}{mark}{more}" if text and more else text or more


class Reason(str):
    """One or more statements. It is also their text: "sentence: quote; advice".

    Putting a reason into an f-string loses its parts, so use `within` and `joined`.
    """

    statements: tuple[Statement, ...]

    def __new__(cls, code: str, sentence: str, quote: object = "", *, advice: str = "") -> Self:
        return cls.from_statements([Statement(code, sentence, str(quote), advice)])

    @classmethod
    def from_statements(cls, statements: Iterable[Statement]) -> Self:
        kept = tuple(dict.fromkeys(each for each in statements if each.sentence or each.quote))
        # Advice that several statements share is given once, after the last of them.
        last = {each.advice: each for each in kept}
        text = ""
        for each in kept:
            text = _after(text, "; ", _after(each.sentence, ": ", each.quote))
            text = _after(text, "; ", each.advice if last[each.advice] is each else "")
        reason = super().__new__(cls, text)
        reason.statements = kept
        return reason

    @classmethod
    def of(cls, cause: object) -> "Reason":
        """The reason that an error carries. Plain text might quote anything, so all of it does."""
        if isinstance(reason := getattr(cause, "reason", cause), Reason):
            return reason
        return cls(UNSORTED, "", cause)

    @classmethod
    def joined(cls, reasons: Iterable["Reason | None"]) -> Self:
        return cls.from_statements(s for reason in reasons if reason for s in reason.statements)

    def within(self, sentence: str, *, code: str = "", advice: str = "") -> "Reason":
        """This reason after words that say where it arose or what it led to."""
        first, *others = self.statements or [Statement(UNSORTED, "")]
        words = ": ".join(filter(None, (sentence, first.sentence)))
        first = Statement(code or first.code, words, first.quote, advice or first.advice)
        return self.from_statements([first, *others])

    def mapped(self, change: Callable[[str], str]) -> "Reason":
        """With each piece of its text changed, as by `sanitize`, and its parts kept apart."""
        return self.from_statements(
            Statement(code, *map(change, words)) for code, *words in self.statements
        )

    def without_rows(self) -> "Reason":
        return self.from_statements(
            each._replace(quote=each.quote and LEFT_OUT) for each in self.statements
        )

    @property
    def code(self) -> str:
        """That of the first statement."""
        return self.statements[0].code if self.statements else ""

    @property
    def has_parts(self) -> bool:
        """Whether its statements say more than its text does."""
        return self.statements != Reason(UNSORTED, "", self).statements

    def __reduce__(self) -> tuple[Any, ...]:
        return Reason.from_statements, (self.statements,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """A result stores the text in the field itself, and the parts under `reasons`."""
        from pydantic_core import core_schema

        return core_schema.no_info_wrap_validator_function(
            lambda value, as_text: value if isinstance(value, cls) else cls.of(as_text(value)),
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                str.__str__, return_schema=core_schema.str_schema()
            ),
        )


NO_REASON = Reason.from_statements(())
