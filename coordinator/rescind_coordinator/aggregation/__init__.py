"""Secure aggregation, the coordinator's side: it learns the sum of the silos' vectors only.

`secure_sum` is the entry point, and retries a failed `attempt`. `masking` and `ckks` send each
scheme's messages, over the steps that they share in `exchange`; `schemes` lists them.
`central_noise` adds the noise of central DP. The cryptography is in `rescind_crypto.secagg`.
"""
