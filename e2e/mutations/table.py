"""Every mutation, in the order in which the runner numbers them."""

from e2e.mutations import administration, rules, sockets

MUTATIONS = [*rules.MUTATIONS, *sockets.MUTATIONS, *administration.MUTATIONS]
