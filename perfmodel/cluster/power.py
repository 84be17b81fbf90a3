"""What a machine's figure for power covers, in words for a report."""

from waferfold.perfmodel.machine.device_cluster import DeviceCluster
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.units import in_units


def power_note(machine: StreamingCluster | DeviceCluster) -> str:
    """Return the power of one system or device, with its basis and what its file says of it."""
    if machine.watts is None:
        return "unknown"
    unit = "system" if isinstance(machine, StreamingCluster) else "device"
    source = machine.sources.get("watts")
    covers = f": {source.note}" if source and source.note else ""
    return f"{in_units(machine.watts, 'W')} a {unit} ({machine.basis('watts')}){covers}"
