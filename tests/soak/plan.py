"""How large a soak is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """Each member is a flag of tests.soak."""

    device: str = "cpu"
    swaps: int = 100  # And as many failed loads.
    swap_keys: int = 1_000_000  # Of the table that is swapped, and of the one that is updated.
    keys: int = 100_000_000  # Of the large table.
    rate: float = 2000  # Calls a second, where the load is steady.
    seconds: float = 60  # Of overload, and of mixed traffic.
    sample_seconds: float = 3  # For each speed that another is compared with.
    kills: int = 30
    restarts: int = 2
    clients: int = 4  # Processes that send the mixed traffic.
    scrapes: str = ""  # A file that the mixed traffic's metrics are added to.
