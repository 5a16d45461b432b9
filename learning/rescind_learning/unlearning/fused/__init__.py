"""FUSED (Zhong et al., CVPR 2025): rank the layers, then train a sparse adapter on the top ones."""
