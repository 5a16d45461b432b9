"""FUSED (Zhong et al., CVPR 2025): rank the layers, then train a sparse adapter on the top ones.

`ranking` scores the layers under DP, and `adapter` chooses the weights and merges their changes.
"""
