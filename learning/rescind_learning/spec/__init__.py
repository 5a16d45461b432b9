"""The job file.

- `job_file`, `data_spec`, `model_spec`, `evaluation_spec`: its keys, and the rules between them.
- `fields`, `cells`: the types of its values, and how they are matched with a cell's text.
- `loader`, `yaml_file`: reading it from YAML, with every problem reported at once.
"""
