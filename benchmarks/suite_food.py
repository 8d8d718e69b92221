from timing import per_replicate


def figures():
    yield (
        "food: agent-step",
        f"{per_replicate('task=food', 5000) / (40 * 39) * 1e9:.1f} ns",
        "target: 5 ns",
    )
    yield (
        "  exact cell",
        f"{per_replicate('task=food task.exact=true', 1, 200) * 1e3:.3f} ms",
        "target: 0.1 ms",
    )
