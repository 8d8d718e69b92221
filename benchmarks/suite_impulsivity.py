from timing import best, cells, command, cpu, per_replicate

from decisionsim.tasks.impulsivity import bandit, beads


def figures():
    yield (
        "discounting: trial",
        f"{per_replicate('task=discounting', 10_000) * 1e7:.1f} ns",
        "target: 5 ns",
    )
    yield (
        "  exact cell",
        f"{per_replicate('task=discounting task.exact=true', 1, 200) * 1e3:.3f} ms",
        "target: 0.5 ms",
    )
    trials = [
        per_replicate(cell, 5000) * 1e7
        for cell in (
            f"task=beads agent.gamma={g} env.q={q}" for g in (0.55, 0.99) for q in (0.75, 0.54)
        )
    ]
    yield (
        "beads: trial, over Fig. 4A's four cells",
        f"{min(trials):.0f} to {max(trials):.0f} ns",
        "target: 15 ns",
    )
    (exact,) = cells("task=beads task.exact=true")
    yield (
        "  solve and exact cell",
        f"{best(lambda: beads.rows(exact, range(1)), calls=500) * 1e6:.0f} us",
        "target: 20 us",
    )

    for solver, target in (
        ("agent.cap=20", 1),
        ("agent.cap=30", 15),
        ("agent.solver=bspline", 0.3),
    ):
        (cell,) = cells(f"task=bandit agent.gamma=0.99 {solver}")
        bandit.solve(cell.agent.but(gamma=0.1, cap=min(cell.agent.cap, 20)))
        seconds = cpu(lambda cell=cell: bandit.solve.__wrapped__(cell.agent))[0]
        yield f"bandit: solve at gamma 0.99, {solver}", f"{seconds:.2f} s", f"target: {target} s"
    for solver, target in (("tabular", 6), ("bspline", 20)):
        seconds = per_replicate(f"task=bandit agent.solver={solver} env.p=0.1", 50)
        yield f"  trial, {solver}", f"{seconds / 250_000 * 1e9:.1f} ns", f"target: {target} ns"

    figure = "+experiment=burk_5d agent.solver=tabular env.n_trials=250000"
    whole = cells(f"{figure} agent.p=0.0801")  # no policy is cached for this belief
    seconds = cpu(lambda: [cell.task.run(cell, range(50), ()) for cell in whole])[0]
    yield "Fig. 5D: 250 million trials and two solves", f"{seconds:.1f} s", "target: 3 s"
    yield (
        "  as a command, one worker",
        str(command(f"sweep -m {figure} backend.workers=1 out=5d")),
        "",
    )
    yield (
        "Fig. 4B, exact, as a command",
        str(command("sweep -m +experiment=burk_4b out=4b")),
        "target: 10 s",
    )
