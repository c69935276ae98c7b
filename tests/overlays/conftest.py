from tests.support.world import audit, run, truth, world  # noqa: F401 (fixtures)
