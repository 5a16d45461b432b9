"""The signed records of a federation, and what can be derived from them offline.

Each silo keeps a ledger, and the coordinator keeps a log. Both are signed hash chains.

- `entries/`: the chain, and every kind of entry, including the erasure certificate.
- `accounting/`: privacy accounting from a ledger's entries.
- `export/`, `verify/`: the audit export, and the verifier that checks it.
- `formats/`: what differs in the records of earlier releases.
- `wording`, `certificate_text`, `figures/`: the text and tables in which users see these records.
"""
