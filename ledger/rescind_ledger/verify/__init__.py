"""The offline verifier. `verifier` lists its checks in order, and the other modules make them."""
