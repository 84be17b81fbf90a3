"""SwarmX's broadcast and reduce, in the five-term model."""

from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster


def swarmx_seconds(machine: StreamingCluster, systems: int, size: float, reduces: bool) -> float:
    """Time a broadcast, or a reduce, of `size` bytes between MemoryX and every system.

    Every link of the tree carries them once. A broadcast is one multicast. A reduce passes through
    a node at each level, which sums its inputs at line rate, so nothing contends.
    """
    hops, level = 1, systems
    while level > 1:
        hops, level = hops + 1, -(-level // machine.swarmx_fan_out)
    in_nodes = (hops if reduces else 1) * machine.swarmx_node_seconds
    return in_nodes + (hops * machine.swarmx_hop_seconds + size / machine.stream_bytes_per_second)
