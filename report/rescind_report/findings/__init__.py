"""The report's first page: what is late, failed, open, revoked or destroyed, and what to do.

- `kinds`: each kind of finding, with its advice.
- `of_requests`, `of_events`: finding them.
- `page`: fitting any number of them on one page, and listing them in full.
"""
