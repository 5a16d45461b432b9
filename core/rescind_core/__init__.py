"""What every package shares, apart from cryptography.

- `errors`, `file_errors`: errors that carry a remedy.
- `schema`: the base class of every stored or signed document.
- `quality`: the figures of a model's quality.
- `private_files`, `locks`, `archive`, `spreadsheets`: writing files safely.
- `clock`, `version`: the time, and which versions can work together.
- `kinds/`: the closed lists of tasks, erasure methods, noise modes, schemes and risks.
"""
