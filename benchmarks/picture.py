"""The manual's pictures, drawn from the tables of the two results pages: `python -m benchmarks.picture`."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
OURS, OTHERS = "#1f6fb2", "#b5b9be"
METHODS = ("infocomp", "progprompt", "per-task", "mbpa++", "replay", "finetune")
# Points that lie close together: a short name for each, and where it stands.
CROWDED = {
    "The model": ("model", (-6, -3), "right"),
    "The model, with the cascade": ("with cascade", (0, -14), "center"),
    "The export": ("export", (0, 7), "center"),
    "The int8 export": ("int8", (4, -13), "right"),
    "The int8 export, with the cascade": ("int8 with cascade", (6, -3), "left"),
}


def table(page, first_columns):
    """The rows of the page's table whose header starts so."""
    text = (DOCS / page).read_text(encoding="utf-8")
    lines = text[text.index(first_columns) :].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


def bars(axes, title, names, series):
    height = 0.8 / len(series)
    for place, (label, values, colour) in enumerate(series):
        rows = [row + (place + 0.5) * height - 0.4 for row in range(len(names))]
        axes.bar_label(axes.barh(rows, values, height, label=label, color=colour), fmt="%.0f", padding=2, fontsize=8)
    axes.set(yticks=range(len(names)), yticklabels=names, xticks=[], ylim=(len(names) - 0.5, -0.5))
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_xlim(0, 1.1 * max(series[0][1]))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9)
    axes.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(0, 0), ncols=2, borderaxespad=0)


def frame(axes, title, across):
    axes.set(xlabel=across, ylabel="Accuracy, %")
    axes.set_title(title, loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)


def name_point(axes, text, point, offset=(6, -3), align="left"):
    axes.annotate(text.replace("`", ""), point, xytext=offset, textcoords="offset points", ha=align, fontsize=9)


def growth(left, right):
    for row, (name, *_, accuracy, seconds) in enumerate(table("classifier/results.md", "| All rows at once")):
        point = float(seconds), float(accuracy)
        left.plot(*point, "o", color=OURS if name.startswith("ctc") else OTHERS)
        # Above and below in turn, since neighbours may be level.
        name_point(left, name, point, (0, 6 if row % 2 else -14), "center")
    left.set(xscale="log", xticks=(3, 10, 30, 100, 300), xticklabels=(3, 10, 30, 100, 300))
    left.margins(0.15)
    frame(left, "Tone, on four public files: all rows at once", "CPU seconds to learn")

    curves = table("classifier/results.md", "| After the update")
    for (name, *scores), colour in zip(curves, (OURS, OTHERS), strict=True):
        right.plot([*map(float, scores)], "o-", color=colour)
        name_point(right, name, (len(scores) - 1, float(scores[-1])))
    right.set(xticks=range(5), xticklabels=("80 rows", 1, 2, 3, 4), xlim=(-0.3, 5.8))
    frame(right, "The same rows in four updates", "Update")


def overview(left, right):
    sets = [row for row in table("classifier/results.md", "| Set | Training rows") if row[0]]
    names, _, ours, baseline, *_ = zip(*sets, strict=True)
    series = [("ctc", [*map(float, ours)], OURS), ("TF-IDF", [*map(float, baseline)], OTHERS)]
    bars(left, "Your own file: macro-F1 from up to 350 rows", names, series)

    rows = {row[0]: row for row in table("paper/results.md", "| Method | Task name | Average")}
    averages, forgetting = ([float(rows[name][column].split()[0]) for name in METHODS] for column in (2, 3))
    names = [name if rows[name][1] == "given" else f"{name}*" for name in METHODS]
    series = [("Final average", averages, OURS), ("Forgetting", forgetting, OTHERS)]
    bars(right, "Five tasks in turn, two-layer BERT (* not told the task)", names, series)


def speed(*sides):
    rows = table("classifier/results.md", "| Way to answer")
    for place, (axes, title) in enumerate(zip(sides, ("banking77", "CLINC150"), strict=True)):
        for name, *cells in rows:
            accuracy, rate = (float(cell.replace(",", "")) for cell in cells[2 * place : 2 * place + 2])
            axes.plot(rate, accuracy, "o", color=OTHERS if name in ("model2vec", "fastText") else OURS)
            short, *where = CROWDED.get(name, (name, (0, 6), "center"))
            name_point(axes, short, (rate, accuracy), *where)
        axes.set(xscale="log", xlim=(60, 400_000), xticks=(10**2, 10**3, 10**4, 10**5))
        axes.set_xticklabels(("100", "1,000", "10,000", "100,000"))
        axes.margins(y=0.2)
        frame(axes, title, "Texts a second, on two cores")


def main():
    for draw in (growth, overview, speed):
        figure = Figure(figsize=(9.5, 3), layout="constrained")
        draw(*figure.subplots(1, 2))
        figure.savefig(DOCS / f"{draw.__name__}.png", dpi=110)


if __name__ == "__main__":
    main()
