"""The console's routes, in one module for each section of its menu."""

from rescind_coordinator.console.routes import (
    compliance,
    erasures,
    jobs,
    models,
    refreshes,
    results,
    silos,
    users,
)

# `refreshes` and `results` come before `jobs`, whose routes take any word as a digest or action.
ROUTERS = tuple(
    module.router
    for module in (silos, refreshes, results, jobs, models, erasures, compliance, users)
)
