from rescind_coordinator.console import signing_in
from rescind_coordinator.console.routes import ROUTERS
from tests.support.console import ROLES, console_of
from tests.support.data import TRIO, person_id
from tests.support.erasure import federation_of

LEAST_ROLE = {
    None: "GET /sign-in, POST /sign-in, GET /sign-in/provider, GET /sign-in/callback",
    "auditor": (
        "GET /, GET /silos, GET /jobs, GET /jobs/{digest}, GET /models, GET /erasures, "
        "GET /erasures/{digest}/{id}, GET /erasures/{digest}/{id}/certificate, GET /compliance, "
        "POST /compliance/export, GET /account, POST /account, POST /sign-out, "
        "GET /silos/intakes, GET /jobs/compare, GET /jobs/{digest}/results, "
        "GET /jobs/{digest}/file, GET /jobs/{digest}/file/download, GET /jobs/{digest}/files, "
        "GET /erasures/{digest}/{id}/restriction, GET /credentials, POST /credentials/revoke"
    ),
    "operator": (
        "GET /jobs/new, POST /jobs/new, POST /jobs/{digest}/train, POST /jobs/{digest}/{action}, "
        "POST /models/{digest}, POST /proposals, POST /proposals/{number}/retract, "
        "POST /jobs/{digest}/refresh, POST /jobs/{digest}/keep/{keep}, "
        "POST /jobs/{digest}/evaluate, POST /jobs/{digest}/retrain, "
        "POST /jobs/{digest}/amendment, POST /jobs/{digest}/amendment/retract, "
        "POST /pieces, POST /jobs/new/weights/upload, POST /jobs/{digest}/probes/upload, "
        "POST /jobs/{digest}/probes/remove, POST /jobs/{digest}/public-data/upload, "
        "POST /jobs/{digest}/public-data/remove"
    ),
    "administrator": (
        "POST /silos/invite, POST /silos/revoke, GET /users, POST /users, POST /users/remove, "
        "GET /users/change, POST /users/role, POST /users/reset, POST /credentials/issue, "
        "POST /silos/invitation/revoke, POST /jobs/new/plugin/upload"
    ),
}
NEEDS = {route: role for role, routes in LEAST_ROLE.items() for route in routes.split(", ")}


def test_every_route_is_in_the_table():
    routes = [route for router in (*ROUTERS, signing_in.router(None)) for route in router.routes]
    assert {
        f"{method} {route.path}" for route in routes for method in route.methods
    } == NEEDS.keys()


async def test_every_route_as_nobody_and_as_each_role(tmp_path):
    async with (
        federation_of(tmp_path, 30, TRIO).running() as federation,
        console_of(federation) as browser,
    ):
        await federation.train()
        await federation.file_person("bern", "somebody")
        await federation.file(["chur"], "restrict_person", person_id("chur", 1))
        await federation.finish()
        (restriction,) = federation.silos["chur"].requests("colours").in_force()
        (certificate,) = await federation.certificates()
        values = {
            "digest": federation.job,
            "id": certificate.request,
            "action": "resume",
            "number": 1,
            "keep": "old",
        }
        guarded = sorted((route for route in NEEDS if NEEDS[route]), key="POST /sign-out".__eq__)
        for name in (None, *ROLES):
            client = await browser(name)
            for route in guarded:
                own = {"id": restriction.request} if route.endswith("/restriction") else {}
                method, path = route.format(**values | own).split()
                path += "?name=auditor" * (path == "/users/change")
                logged = len(federation.coordinator.state_dir.store.log)
                answer = await (client.get(path) if method == "GET" else client.send_form(path))
                assert "default-src 'none'" in answer.headers["content-security-policy"]
                if name is None:
                    sent_to = answer.headers["location"].partition("?")[0]
                    assert (answer.status_code, sent_to) == (303, "/sign-in"), route
                elif ROLES.index(name) < ROLES.index(NEEDS[route]):
                    assert answer.status_code == 403, (name, route)
                else:
                    assert answer.status_code in ((200,) if method == "GET" else (200, 303, 400)), (
                        route
                    )
                    continue
                assert len(federation.coordinator.state_dir.store.log) == logged
        stranger = await browser()
        for path in ("/docs", "/openapi.json", "/metrics", "/static/console.css"):
            assert (await stranger.get(path)).status_code == 404
