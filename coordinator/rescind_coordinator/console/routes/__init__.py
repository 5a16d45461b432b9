"""The console's routes, in one module for each section of its menu."""

from rescind_coordinator.console.routes import (
    compliance,
    credentials,
    erasures,
    jobs,
    models,
    new_job,
    pieces,
    refreshes,
    results,
    silos,
    uploads,
    users,
)

# `jobs` comes last, as its routes take any word as a digest or an action.
_MODULES = (silos, models, erasures, compliance, users, credentials, pieces)
ROUTERS = tuple(one.router for one in (*_MODULES, new_job, uploads, refreshes, results, jobs))
