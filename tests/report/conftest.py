from tests.support.chromium import page  # noqa: F401
