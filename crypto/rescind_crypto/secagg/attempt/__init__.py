"""What masking and CKKS share: one attempt's terms, its steps, its sealed boxes and its inputs."""
