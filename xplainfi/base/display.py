"""One layout for printing objects, as text and as HTML."""

from html import escape

import pandas as pd


class Described:
    """Gives a class a text and a notebook representation from one description of it."""

    def _describe(self) -> tuple[str, dict[str, object]]:
        """Return a title, and the facts to list under it; empty ones are left out."""
        raise NotImplementedError

    def _preview(self) -> pd.DataFrame | None:
        """Return a table to show under the facts."""
        return None

    def _facts(self) -> tuple[str, list[tuple[str, str]]]:
        title, facts = self._describe()
        return title, [(key, str(fact)) for key, fact in facts.items() if fact not in (None, "")]

    def __repr__(self) -> str:
        title, facts = self._facts()
        lines = [f"<{title}>", *(f"* {key}: {fact}" for key, fact in facts)]
        table = self._preview()
        if table is not None:
            lines.append(table.to_string(index=False, max_rows=20))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, facts = self._facts()
        items = "".join(f"<li><b>{escape(key)}:</b> {escape(fact)}</li>" for key, fact in facts)
        table = self._preview()
        body = "" if table is None else table.to_html(index=False, max_rows=20, border=0)
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<b>{escape(title)}</b><ul>{items}</ul>{body}</div>"
        )

    def print(self) -> None:
        """Print the object."""
        print(self)
