"""The machine learning: from a job file and a silo's data to a trained or unlearned model.

- `spec/`: the job file.
- `job/`: the job that silos approve, and the parameters of its tasks.
- `data/`, `labels/`: reading and encoding rows, and the kinds of label.
- `models/`, `weights/`: architectures and plug-ins, and weights as files.
- `training/`: DP-SGD, and the strategies of aggregation.
- `analytics/`: metrics and statistics.
- `unlearning/`: FUSED, SISA and the other erasure methods.
- `bundle/`: the folder of a downloaded model.
- `local/`: a site's own and personalised models, and the membership test.
- `histograms`: shares estimated from noised counts.
- `formats/`: what differs in the jobs and models of earlier releases.
"""
