"""Every mutation, in the order in which the runner numbers them."""

from e2e.mutations import administration, bridge, keeper, overload, restarts, rules, sockets

MUTATIONS = [
    *rules.MUTATIONS,
    *sockets.MUTATIONS,
    *administration.MUTATIONS,
    *overload.MUTATIONS,
    *keeper.MUTATIONS,
    *restarts.MUTATIONS,
    *bridge.MUTATIONS,
]
