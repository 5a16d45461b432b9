"""The console's routes, in one module for each section of its menu."""

from rescind_coordinator.console.routes import (
    compliance,
    erasures,
    jobs,
    models,
    refreshes,
    silos,
    users,
)

# `refreshes` comes before `jobs`, whose last route takes any word after a job's digest.
ROUTERS = tuple(
    module.router for module in (silos, refreshes, jobs, models, erasures, compliance, users)
)
