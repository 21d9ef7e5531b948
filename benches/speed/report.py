"""Results as a Markdown table."""

HEADER = (
    "| Row | Work | Dragoman | Peer | Ratio | Target | Of the limit | Memory, MB | Quality |\n"
    "|---|---|---|---|---|---|---|---|---|"
)


def line(result):
    """Where there is a second peer, its figures follow in brackets."""
    ours, peers = result["ours"], result["peers"]
    others = [f" ({name}: {rate(each['rate'])})" for name, each in result["variants"].items()]
    memories = _beside(f"{each['memory'] / 1e6:,.0f}" for each in peers.values())
    cells = [
        result["row"],
        result["title"],
        f"{rate(ours['rate'])} {result['unit']}{''.join(others)}",
        _beside(f"{name} {rate(each['rate'])}" for name, each in peers.items()),
        _beside(f"{each['ratio']:.2f}x" for each in peers.values()),
        f"{result['target']:g}x",
        ", ".join(_limits(result)),
        f"{ours['memory'] / 1e6:,.0f}" + (f" vs {memories}" if peers else ""),
        ", ".join(_quality(result)),
    ]
    return f"| {' | '.join(cells)} |"


def rate(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _beside(texts):
    return " ".join(f"({text})" if index else text for index, text in enumerate(texts))


def _limits(result):
    for name, unit in (("bytes", "GB/s"), ("multiplies", "GMAC/s")):
        if amount := result["ours"].get(name):
            share = result["shares"].get(name)
            limit = f", {share:.0%}" if share else ""
            yield f"{rate(amount / 1e9)} {unit}{limit}"


def _quality(result):
    quality = result["quality"]
    if "chrf" in result["ours"]:
        yield f"chrF {result['ours']['chrf']:.2f}"
        yield from (f"peer {each['chrf']:.2f}" for each in result["peers"].values())
    if "float32_chrf" in quality:
        yield f"float32 {quality['float32_chrf']:.2f}"
    if "least_cosine" in quality:
        yield f"cosine with float32 at least {quality['least_cosine']:.4f}"
    if "perplexity" in quality:
        excess = quality["perplexity"] / quality["peer_perplexity"] - 1
        yield f"perplexity {quality['perplexity']:.3f}, {excess:+.2%}"
