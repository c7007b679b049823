"""Sets the results of docs/studies/athey-imbens.toml beside Table 1 of Athey and Imbens (2016), as Markdown.

Run it as `python tests/benchmarks/athey_imbens_table.py DIR/results.csv`. A figure in bold misses the published one: a
coverage by more than 0.03, or a ratio by lying on the other side of 1.
"""

import sys

import pandas as pd

NAMES = {"tot": "TOT", "fit": "F", "ts": "TS", "ts-r": "TS(R)", "ct": "CT"}
SIZES = (500, 1000)
# Designs 1 to 3, each with N = 500 and then N = 1,000.
LEAVES = {
    "TOT-A": [2.9, 3.2, 2.9, 3.5, 3.6, 5.4],
    "F-A": [6.1, 13.1, 6.3, 13.0, 6.2, 13.0],
    "TS-A": [4.0, 5.4, 3.4, 5.1, 3.4, 6.6],
    "CT-A": [4.0, 5.5, 3.2, 3.7, 3.5, 5.4],
    "F-H": [6.0, 12.9, 6.3, 13.0, 6.3, 13.1],
    "TS-H": [4.3, 7.8, 5.6, 11.4, 5.9, 12.4],
    "CT-H": [4.2, 7.6, 5.6, 11.4, 6.1, 12.5],
}
OVER_CT_H = {
    "TOT-H": [1.554, 1.938, 1.089, 1.069, 1.081, 1.042],
    "F-H": [1.790, 1.427, 1.983, 2.709, 1.502, 2.085],
    "TS-H": [0.971, 0.963, 1.183, 1.145, 1.178, 1.338],
}
COVERAGE = {
    "TOT-A": [0.82, 0.85, 0.78, 0.81, 0.69, 0.74],
    "F-A": [0.89, 0.89, 0.83, 0.84, 0.82, 0.82],
    "TS-A": [0.84, 0.84, 0.78, 0.82, 0.75, 0.75],
    "CT-A": [0.83, 0.84, 0.78, 0.82, 0.76, 0.79],
    "TOT-H": [0.90, 0.90, 0.90, 0.89, 0.89, 0.90],
    "F-H": [0.90, 0.90, 0.90, 0.90, 0.90, 0.90],
    "TS-H": [0.90, 0.90, 0.91, 0.91, 0.89, 0.90],
    "CT-H": [0.89, 0.90, 0.90, 0.90, 0.89, 0.90],
}
# One figure for each design.
ADAPTIVE_OVER_HONEST = {
    "TOT-A": [1.021, 0.754, 0.717],
    "F-A": [0.491, 0.985, 0.993],
    "TS-A": [0.935, 0.841, 0.918],
    "CT-A": [0.929, 0.851, 0.785],
}
WORLDS = [(1, 1), (2, 2), (3, 2), (2, 1), (3, 1)]


def read(path):
    runs = pd.read_csv(path)
    honest = runs.estimator.str.contains("honest=true")
    criterion = runs.estimator.str.extract(r"criterion=([\w-]+)")[0].map(NAMES)
    runs = runs.assign(tree=criterion + honest.map({True: "-H", False: "-A"}), size=runs.rows // (1 + honest))
    return runs[runs["size"].isin(SIZES)]


def print_table(title, published, measure, misses, sizes=SIZES, digits=2):
    heads = [f"Design {design}" + " squared" * (power == 2) for design, power in WORLDS]
    print(f"\n{title}\n\n| Tree | {' | '.join(heads)} |\n{'|---' * (1 + len(WORLDS))}|")
    for tree, figures in published.items():
        theirs = [figures[(design - 1) * len(sizes) : design * len(sizes)] for design, _ in WORLDS]
        print(
            f"| *{tree}, published* | {' | '.join(' / '.join(f'*{x:.{digits}f}*' for x in cell) for cell in theirs)} |"
        )
        for name in (tree, tree.replace("TS", "TS(R)")) if tree.startswith("TS") else (tree,):
            cells = []
            for world, targets in zip(WORLDS, theirs, strict=True):
                pairs = [(measure(name, *world, size), target) for size, target in zip(sizes, targets, strict=True)]
                cells.append(" / ".join(f"**{x:.{digits}f}**" if misses(x, y) else f"{x:.{digits}f}" for x, y in pairs))
            print(f"| {name} | {' | '.join(cells)} |")


def main(path):
    runs = read(path)
    cells = runs.groupby(["tree", "design", "power", "size"])[["mse", "leaves", "leaf-coverage"]]
    means = cells.mean()
    mse, coverage = means["mse"], means["leaf-coverage"]
    errors = cells.sem()["leaf-coverage"]
    print(f"{runs.repeat.nunique()} repeats, {(runs.status != 'ok').sum()} failed runs")
    print(f"Standard errors of coverage: {errors.min():.3f} to {errors.max():.3f}")
    print(coverage.xs(1, level="power").groupby("tree").mean().round(3).to_string())

    def other_side(ours, theirs):
        return (ours > 1) != (theirs > 1)

    def over_ct_h(tree, *cell):
        return mse[tree, *cell] / mse["CT-H", *cell]

    def over_honest(tree, design, power, size):
        return mse[tree, design, power, 2 * size] / mse[tree.replace("-A", "-H"), design, power, size]

    print_table("Coverage", COVERAGE, lambda *cell: coverage[cell], lambda ours, theirs: abs(ours - theirs) > 0.03)
    print_table("MSE over that of CT-H", OVER_CT_H, over_ct_h, other_side, digits=3)
    print_table("MSE, adaptive over honest", ADAPTIVE_OVER_HONEST, over_honest, other_side, sizes=(500,), digits=3)
    print_table("Leaves", LEAVES, lambda *cell: means["leaves"][cell], lambda *_: False, digits=1)


if __name__ == "__main__":
    main(sys.argv[1])
