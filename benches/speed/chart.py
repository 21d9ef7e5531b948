"""Ratios against their targets, in colours that show on light and on dark pages."""

INK = "#7d8590"
MET, SHORT = "#2f81f7", "#db6d28"


def draw(results, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    results = [result for result in results if result["peers"]]
    places = range(len(results))
    ratios = [[peer["ratio"] for peer in result["peers"].values()] for result in results]
    targets = [result["target"] for result in results]
    style = dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK)
    style |= {"svg.fonttype": "none", "svg.hashsalt": "dragoman", "font.size": 9}
    with mpl.rc_context(style):
        figure = Figure(figsize=(8, 1.1 + 0.27 * len(results)), layout="constrained")
        axes = figure.subplots()
        keys = [Patch(color=MET, label="meets its target"), Patch(color=SHORT, label="short of it")]
        for place, (ratio, *_), target in zip(places, ratios, targets, strict=True):
            axes.barh(place, ratio, height=0.6, color=MET if ratio >= target else SHORT)
            axes.text(max(ratio, target) + 0.08, place, f"{ratio:.1f}×", va="center")
        keys += axes.plot(targets, places, "|", color=INK, ms=15, mew=2, label="target")
        if forks := [(each[1], place) for place, each in enumerate(ratios) if each[1:]]:
            marks = {"color": "white", "mec": INK, "ms": 5, "label": "against ik_llama.cpp"}
            keys += axes.plot(*zip(*forks, strict=True), "D", **marks)
        axes.axvline(1, color=INK, linewidth=0.8, linestyle=":")
        axes.set_yticks(places, [f"{r['title']} · {next(iter(r['peers']))}" for r in results])
        axes.set(
            xlabel="Dragoman's speed, as a multiple of the peer's", ylim=(len(results) - 0.4, -0.6)
        )
        axes.margins(x=0.1)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None})
