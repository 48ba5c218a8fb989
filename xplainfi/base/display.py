"""One layout for printing objects, as text and as HTML."""

from html import escape

import pandas as pd


def as_text(facts: dict[str, object]) -> dict[str, str]:
    """Return facts as text, without the empty ones."""
    return {key: str(fact) for key, fact in facts.items() if fact is not None and str(fact)}


class Described:
    """Gives a class a text and a notebook representation from one description of it."""

    def _describe(self) -> tuple[str, dict[str, object]]:
        """Return a title, and the facts to list under it; empty ones are left out."""
        raise NotImplementedError

    def _preview(self) -> pd.DataFrame | None:
        """Return a table to show under the facts."""
        return None

    def _shown_with(self) -> tuple[str, dict[str, object], pd.DataFrame | None]:
        """Return all three; a class whose facts and table share work overrides this instead."""
        return *self._describe(), self._preview()

    def _facts(self) -> tuple[str, list[tuple[str, str]], pd.DataFrame | None]:
        title, facts, table = self._shown_with()
        return title, list(as_text(facts).items()), table

    def __repr__(self) -> str:
        title, facts, table = self._facts()
        lines = [f"<{title}>", *(f"* {key}: {fact}" for key, fact in facts)]
        if table is not None:
            lines.append(table.to_string(index=False, max_rows=20))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, facts, table = self._facts()
        items = "".join(f"<li><b>{escape(key)}:</b> {escape(fact)}</li>" for key, fact in facts)
        body = "" if table is None else table.to_html(index=False, max_rows=20, border=0)
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<b>{escape(title)}</b><ul>{items}</ul>{body}</div>"
        )

    def print(self) -> None:
        """Print the object."""
        print(self)
