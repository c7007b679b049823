"""Times the discoverers: beside pyCausalFS, beside causal-learn, and on dense graphs.

Run from the repository's root, after `pip install --no-deps pyCausalFS`:

    python -m tests.benchmarks.discoverers [local] [adapters] [dense] [NETWORK.json]

NETWORK.json holds `nodes` and `edges`; its graph is timed with a perfect test and the default bounds.
"""

import json
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from attrs import evolve
from threadpoolctl import threadpool_limits

from htefs_core import build
from htefs_core.pipeline.assembly import assemble_parts
from htefs_plugins.shared.adapters.causal_learn import LibrarySearch
from tests.plugins.graphs import blank_problem, d_separation, numbered, random_dag, simulate, table_problem

PEERS = {
    "cmb": "LSL.MBs.CMB.CMB:CMB",
    "pcd-by-pcd": "LSL.MBs.PCDbyPCD:PCDbyPCD",
    "mb-by-mb": "LSL.MBs.MBbyMB:MBbyMB",
    "pc-simple": "CBD.MBs.pc_simple:pc_simple",
    "hiton-pc": "CBD.MBs.HITON.HITON_PC:HITON_PC",
    "get-pc": "CBD.MBs.PCMB.getPC:getPC",
}
WHOLE = ["pc", "ges", "boss", "gfci"]


def seconds(run, *arguments):
    start = time.process_time()
    run(*arguments)
    return time.process_time() - start


def one_node(name, problem, node=0):
    """From the rows to one neighbourhood, with nothing kept from an earlier call."""
    fresh = evolve(problem)
    return build("discoverer", name).prepare(fresh, build("independence", "fisher-z").prepare(fresh))(node)


def local():
    print("One node's neighbourhood, 8,000 rows by 30 columns, 3 links a node: mean of 5 graphs by 4 nodes")
    tables = [simulate(random_dag(seed, sizes=(30, 31), degrees=(3, 3)), 8000, seed) for seed in range(5)]
    for name, location in PEERS.items():
        module, function = location.split(":")
        peer = getattr(import_module(f"pyCausalFS.{module}"), function)
        one_node(name, table_problem(tables[0]))
        times = [
            (seconds(one_node, name, table_problem(table), node), seconds(peer, table, node, 0.05, False))
            for table in tables
            for node in range(4)
        ]
        ours, theirs = np.mean(times, axis=0)
        print(f"{name:12}{1000 * ours:8.1f} ms   pyCausalFS {1000 * theirs:8.0f} ms   {theirs / ours:6.1f}x")


def adapters():
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.PermutationBased.BOSS import boss
    from causallearn.search.ScoreBased.GES import ges

    print("The whole graph, 8,000 rows by 20 columns: time as a share of causal-learn's own, over 3 graphs")
    tables = [simulate(random_dag(seed, sizes=(20, 21), degrees=(3, 3)), 8000, seed) for seed in range(3)]
    libraries = {"pc": partial(pc, show_progress=False, max_k=3), "ges": ges, "boss": partial(boss, verbose=False)}
    for name, library in libraries.items():
        problems = [table_problem(table) for table in tables]
        one_node(name, problems[0])
        ours = sum(seconds(one_node, name, problem) for problem in problems)
        ordered = [table[LibrarySearch(p, None).nodes].to_numpy() for table, p in zip(tables, problems, strict=True)]
        print(f"{name:12}{ours / sum(seconds(library, table) for table in ordered):8.2f}")


def dense():
    rng = np.random.default_rng(0)

    def factors(columns):
        table = pd.DataFrame(rng.normal(size=(10_000, 20)) @ rng.normal(size=(20, columns)))
        table += 3 * rng.normal(size=table.shape)
        table[0] = (table[0] > 0) * 1.0
        return table

    tables = {
        "30, half of all links": simulate(random_dag(0, sizes=(30, 31), degrees=(14.5, 14.5)), 10_000, binary=[0]),
        "40, a star": simulate(nx.DiGraph([(0, leaf) for leaf in range(1, 40)]), 10_000, binary=[0]),
        "100, 20 factors": factors(100),
        "1,000, 20 factors": factors(1000),
    }
    print("Seconds for structure-fit on 10,000 rows and this many columns; * if a bound was reached")
    print(" " * 12 + "".join(f"{title:>24}" for title in tables))
    for name in [*PEERS, *WHOLE]:
        parts = assemble_parts("structure-fit", discoverer=name)
        parts.select(table_problem(tables["40, a star"].iloc[:, :5]))
        print(f"{name:12}", end="")
        for table in tables.values():
            start = time.process_time()
            bounded = any("bound" in note for note in parts.select(table_problem(table)).notes)
            print(f"{time.process_time() - start:23.2f}{'*' if bounded else ' '}", end="", flush=True)
        print()


def network(path):
    described = json.loads(Path(path).read_text(encoding="utf-8"))
    dag, _ = numbered(described["nodes"], described["edges"])
    print(f"Every node of {Path(path).stem}, with a perfect test and the default bounds")
    for name in PEERS:
        finder, start = (
            build("discoverer", name).prepare(blank_problem(len(dag)), d_separation(dag)),
            time.process_time(),
        )
        right = sum(finder(node).neighbours == set(nx.all_neighbors(dag, node)) for node in dag)
        print(f"{name:12}{time.process_time() - start:8.1f} s   {right} of {len(dag)} neighbour sets right", flush=True)


if __name__ == "__main__":
    sections = {"local": local, "adapters": adapters, "dense": dense}
    with threadpool_limits(1):
        for choice in sys.argv[1:] or sections:
            sections.get(choice, partial(network, choice))()
