"""What a silo agrees to do: its policy, the signed requests that it accepts, and the rows that a
task may read.
"""
