"""The console's routes, in one module for each section of its menu."""

from rescind_coordinator.console.routes import compliance, erasures, jobs, models, silos, users

ROUTERS = tuple(module.router for module in (silos, jobs, models, erasures, compliance, users))
