from perfbisect.stats.levels import Floats, Indices

def sample(
    mean: Floats,
    covariance: Floats,
    kinds: Indices,
    variances: Floats,
    odds: Floats,
    crowding: Floats,
    cuts: Floats,
    sweeps: int,
    moments: Floats,
) -> None: ...
