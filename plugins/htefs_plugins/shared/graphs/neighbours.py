"""Ways to find a node's candidate neighbours: all the true ones, and perhaps some of its descendants."""

from .separation import Separator


def _rank_by_strength(strengths: dict[int, float]) -> list[int]:
    return sorted(strengths, key=strengths.__getitem__)


def _find_dependent_nodes(separator: Separator, node: int) -> dict[int, float]:
    return separator.find_associations(node, [other for other in separator.nodes if other != node])


def _add_member(separator: Separator, node: int, members: list[int], newcomer: int) -> list[int]:
    """Add a member, and drop those that a set with the newcomer in it separates from `node`."""
    return [*separator.find_associations(node, members, members, [newcomer]), newcomer]


def run_pc_simple(separator: Separator, node: int) -> list[int]:
    """Start from every node, and drop those that ever larger sets of the rest separate."""
    members = _rank_by_strength(_find_dependent_nodes(separator, node))
    size = 1
    while size < len(members) and size <= separator.max_size:
        members = _rank_by_strength(
            separator.find_associations(node, members, separator.keep_strongest(members), size=size)
        )
        size += 1
    return separator.keep_strongest(members)


def run_hiton(separator: Separator, node: int) -> list[int]:
    """Admit nodes in the order of their marginal association."""
    members: list[int] = []
    for newcomer in _rank_by_strength(_find_dependent_nodes(separator, node)):
        if not members or separator.find_associations(node, [newcomer], members):
            members = _add_member(separator, node, members, newcomer)
            if len(members) > separator.max_neighbours:
                break
    return separator.keep_strongest(members)


def run_max_min(separator: Separator, node: int) -> list[int]:
    """Admit the node whose weakest association, over the subsets of the members, is strongest."""
    waiting = _find_dependent_nodes(separator, node)
    members: list[int] = []
    while waiting and len(members) <= separator.max_neighbours:
        newcomer = min(waiting, key=waiting.__getitem__)
        del waiting[newcomer]
        members = _add_member(separator, node, members, newcomer)
        with_newcomer = separator.find_associations(node, list(waiting), members[:-1], [newcomer])
        waiting = {other: max(log_p, waiting[other]) for other, log_p in with_newcomer.items()}
    return separator.keep_strongest(members)
