"""A job as the silos approve it, and what follows from it: the parameters of each task, and its
risks.
"""
