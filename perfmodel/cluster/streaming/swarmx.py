"""SwarmX's broadcast and reduce, in the five-term model."""

from waferfold.perfmodel.cluster.seconds import five_term_seconds
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster


def swarmx_seconds(machine: StreamingCluster, systems: int, size: float, reduces: bool) -> float:
    """Time a broadcast, or a reduce, of `size` bytes between MemoryX and every system.

    Every link of the tree carries them once. A broadcast is one multicast. A reduce passes through
    a node at each level, which sums its inputs at line rate, so nothing contends.
    """
    hops, links, level = 1, systems, systems
    while level > 1:
        level = -(-level // machine.swarmx_fan_out)
        hops, links = hops + 1, links + level
    return five_term_seconds(
        depth=hops if reduces else 1,
        distance=hops,
        energy=size * links,
        contention=size,
        links=links,
        bytes_per_second=machine.stream_bytes_per_second,
        hop_seconds=machine.swarmx_hop_seconds,
        step_seconds=machine.swarmx_node_seconds,
    )
