"""One module for each section of the console."""

from rescind_coordinator.console.routes import compliance, erasures, jobs, models, silos, users

ROUTERS = tuple(module.router for module in (silos, jobs, models, erasures, compliance, users))
