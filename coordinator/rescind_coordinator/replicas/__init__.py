"""The copies of the silos' ledgers, and the approvals, requests and budgets in them."""
