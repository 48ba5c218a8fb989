"""The porting guide's table of learners says what the learners say."""

from pathlib import Path

from xplainfi import lrn

GUIDE = Path(__file__).parents[2] / "vignettes" / "porting.md"


def table():
    entries = {}
    for key in lrn()["key"]:
        recipe = lrn(key).recipe
        keys, names, _ = entries.setdefault(
            (key.split(".")[1], recipe.label), ([], {}, recipe.differs)
        )
        keys.append(f"`{key}`")
        names.update(dict.fromkeys(f"`{name}`" for name in recipe.params))
    return [
        f"| {', '.join(keys)} | {', '.join(names)} | {differs} |"
        for keys, names, differs in entries.values()
    ]


def test_the_guide_has_every_learners_row():
    text = GUIDE.read_text(encoding="utf-8")
    assert text.split("Differences from R |\n|---|---|---|\n")[1].splitlines() == table()
